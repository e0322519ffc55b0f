import json
import shutil

from tests.compare.nightly import store_times
from tests.nightly.project import (
    RESULTS,
    WORK,
    baselines,
    branch,
    clone,
    kernel,
    make,
    new_project,
    summary,
)
from tests.support import kbench


def test_the_second_night_catches_a_planted_regression(tmp_path):
    origin = new_project(tmp_path / "origin", seconds=0.001)
    good = origin.git("rev-parse", "HEAD")
    first = clone(origin, tmp_path / "first")
    assert branch(first, "restore", RESULTS, "commits").returncode == 0
    done = make(first, "nightly", NIGHT="night-1", SHARDS=2)
    assert done.returncode == 0, done.stderr
    assert "night-1 on cpu: passed" in summary(first, "night-1")
    assert "There is no baseline yet" in summary(first, "night-1")
    assert branch(first, "save", RESULTS, "night 1").returncode == 0

    # As in the workflow, each job has a fresh clone, and only the work folder travels.
    slow = origin.commit({"cases/kernel.py": kernel(seconds=0.02)})
    runner, recorder = clone(origin, tmp_path / "runner"), clone(origin, tmp_path / "recorder")
    assert branch(runner, "restore", RESULTS, "commits").returncode == 0
    done = make(runner, "nightly-shard", NIGHT="night-2")
    assert done.returncode != 0
    assert f"slower than at {good[:10]}" in done.stderr
    shutil.copytree(runner.root / WORK, recorder.root / WORK)
    assert branch(recorder, "restore", RESULTS).returncode == 0
    assert make(recorder, "nightly-record", NIGHT="night-2").returncode != 0

    results = recorder.root / RESULTS
    saved = json.loads((results / "comparisons/cpu/night-2/shard-1/comparison.json").read_text())
    assert (saved["base"]["commit"], saved["head"]["commit"]) == (good, slow)
    assert saved["interleaved"]
    slower = [row["implementation"] for row in saved["results"] if row["verdict"] == "slower"]
    assert slower == ["mine", "mine"]
    text = summary(recorder, "night-2")
    assert "night-2 on cpu: failed" in text
    assert f"Shard 1/1: A kernel is slower than at {good[:10]}" in text
    assert f"A regression came with {slow[:10]}" in text
    assert baselines(recorder) == {"night-1": good, "night-2": slow}
    history = json.loads(kbench("history", results / "runs/cpu", "--json").stdout)
    assert history["runs"] == 2
    assert [len(series["points"]) for series in history["results"]] == [2] * 4

    assert branch(recorder, "save", RESULTS, "night 2").returncode == 0
    assert origin.git("log", "--format=%s", "nightly-results").splitlines() == [
        "night 2",
        "night 1",
    ]
    assert recorder.git("status", "--porcelain") == ""


def test_a_wrong_kernel_fails_a_first_night_and_a_lost_shard_holds_the_baseline(tmp_path):
    repo = new_project(tmp_path, factor=3)
    night = {"cold": True, "NIGHT": "night-1", "SHARDS": 2}
    assert make(repo, "nightly-shard", SHARD=1, **night).returncode != 0
    assert make(repo, "nightly-record", **night).returncode != 0
    text = summary(repo, "night-1")
    assert "Shard 1/2: A kernel failed." in text
    assert "Shard 2/2: It did not finish." in text
    assert "incorrect" in text
    assert baselines(repo) == {}


def test_a_shard_that_cannot_be_read_fails_the_night(tmp_path):
    repo = new_project(tmp_path)
    shards = repo.root / WORK / "cpu/night-1"
    for index in (1, 2):
        store_times(shards / f"shard-{index}/run", {f"case{index}": 1e4}, shard=(index, 2))
        (shards / f"shard-{index}/status.json").write_text('{"commit": "abc", "covered": true}')
    (shards / "shard-1/run/run.json").write_text("{")
    assert make(repo, "nightly-record", NIGHT="night-1", SHARDS=2).returncode != 0
    assert "Shard 1/2: Its run cannot be read" in summary(repo, "night-1")


def test_a_missing_gpu_fails_the_night(tmp_path):
    repo = new_project(tmp_path)
    assert make(repo, "nightly", NIGHT="night-1", BACKEND="cuda").returncode != 0
    assert "backend cuda is not available" in summary(repo, "night-1", "cuda")
    assert not (repo.root / RESULTS / "runs").exists()
    assert baselines(repo) == {}


def test_a_slowdown_that_only_the_history_shows_fails_the_night(tmp_path):
    repo = new_project(tmp_path)
    for night in range(3):
        store_times(repo.root / RESULTS / f"runs/cpu/night-{night}/shard-1", {"vec": 1e4}, night)
    shard = repo.root / WORK / "cpu/night-3/shard-1"
    store_times(shard / "run", {"vec": 1e6}, 3, code="def reference(x):\n    return +x\n")
    (shard / "status.json").write_text('{"commit": "abc", "covered": true}')
    assert make(repo, "nightly-record", NIGHT="night-3").returncode != 0
    assert "stands regressed" in summary(repo, "night-3")
    assert baselines(repo) == {"night-3": "abc"}


def test_the_backend_has_no_default(tmp_path):
    done = make(new_project(tmp_path), "nightly", BACKEND="")
    assert done.returncode != 0
    assert "name a backend" in done.stderr


def test_saving_never_deletes_or_overwrites_what_another_job_saved(tmp_path):
    origin = new_project(tmp_path / "origin")
    early, stale = clone(origin, tmp_path / "early"), clone(origin, tmp_path / "stale")
    early.write({f"{RESULTS}/early": "1"})
    stale.write({f"{RESULTS}/late": "2"})
    assert branch(early, "save", RESULTS, "early").returncode == 0
    assert branch(stale, "restore", RESULTS, "commits").returncode == 0
    assert branch(stale, "save", RESULTS, "late").returncode != 0
    stale.git("fetch", "origin")
    assert branch(stale, "restore", RESULTS, "commits").returncode == 0
    assert branch(stale, "save", RESULTS, "late").returncode == 0
    assert origin.git("ls-tree", "--name-only", "nightly-results").split() == ["early", "late"]
