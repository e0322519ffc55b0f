"""The whole command, on real commits."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import pairwise

import pytest

from kbench.stats.sequential import MIN_ROUNDS
from kbench.store.reader import load
from tests.compare.kernels import QUICKLY, REFERENCE, case_file, kernel
from tests.compare.repository import Repo
from tests.support import kbench, rows

TUNED = "import time\ndef run(x, pause):\n    time.sleep(pause)\n    return x * 2\n"
SKIPS = "def run(x):\n    raise NotImplementedError('not today')\n"
FROM_PACKAGE = kernel("pace.SECONDS", top="from mylib import pace")
FROM_FILE = kernel("PAUSE", top="PAUSE = 0\nassert open('side.txt').read() == {!r}")
# An editable install's import hook, which `sys.path` has no say in.
EDITABLE = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path, target=None):
        if name == "hooked":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder())
"""


def sources(*names):
    return {name: f"{name}.py:run" for name in names}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One comparison of a commit with the working tree, with a candidate for each fate."""
    top = tmp_path_factory.mktemp("story")
    repo = Repo(top / "repo")
    (top / "outside.py").write_text(kernel(result="x"))
    (top / "sitecustomize.py").write_text(EDITABLE.format(str(repo.root / "lib/hooked.py")))
    common = sources("package", "hook", "wrong", "skips", "crashes", "mended", "relative")
    common["outside"] = "../outside.py:run"
    repo.commit(
        {
            "op.yaml": case_file(
                **common, **sources("gone"), tuned="{source: tuned.py:run, tunables: {pause: 0.02}}"
            ),
            "reference.py": REFERENCE,
            "tuned.py": TUNED,
            "package.py": FROM_PACKAGE,
            "src/mylib/__init__.py": "",
            "src/mylib/pace.py": "SECONDS = 0.001",
            "hook.py": kernel(result="x * hooked.FACTOR", top="import hooked"),
            "lib/hooked.py": "FACTOR = 3",
            "relative.py": FROM_FILE.format("base"),
            "side.txt": "base",
            "mended.py": "def run(x:",
            **dict.fromkeys(["wrong.py", "skips.py", "crashes.py", "gone.py"], kernel()),
        }
    )
    repo.write(
        {
            "op.yaml": case_file(
                **common, **sources("new"), tuned="{source: tuned.py:run, tunables: {pause: 0.001}}"
            ),
            "src/mylib/pace.py": "SECONDS = 0.020",
            "lib/hooked.py": "FACTOR = 2",
            "relative.py": SKIPS.replace("def", "assert open('side.txt').read() == 'head'\ndef"),
            "side.txt": "head",
            "wrong.py": kernel(result="x"),
            "skips.py": SKIPS,
            "crashes.py": kernel(result="os.abort()", top="import os"),
            "mended.py": kernel(),
            "new.py": kernel(),
            "gone.py": None,
        }
    )
    (top / "tmp").mkdir()
    env = {"TMPDIR": str(top / "tmp"), "PYTHONPATH": f"{top}{os.pathsep}{repo.root / 'src'}"}
    before = repo.fingerprint()
    result = kbench(
        "compare",
        "HEAD",
        ".",
        *QUICKLY,
        "--json",
        "--out",
        top / "out",
        cwd=repo.root,
        env=env,
        cold=True,
    )
    return result, {row["implementation"]: row for row in rows(result)}, repo, before


def test_each_fate_gets_its_verdict(story):
    result, found, *_ = story
    assert found["reference"]["verdict"] in ("same", "inconclusive")
    assert {name: row["verdict"] for name, row in found.items() if name != "reference"} == {
        "package": "slower",
        "tuned": "faster",
        "wrong": "broken",
        "skips": "broken",
        "crashes": "broken",
        "relative": "broken",
        "mended": "fixed",
        "hook": "fixed",
        "new": "added",
        "gone": "removed",
        "outside": "incomparable",
    }
    assert result.returncode == 1
    assert found["wrong"]["speedup"] is None
    low, high = found["package"]["interval"]
    assert low <= found["package"]["speedup"] <= high < 1
    assert found["package"]["rounds"] >= MIN_ROUNDS


def test_each_side_has_its_own_files_and_tunables(story):
    result, found, *_ = story
    base, head = (
        {source["path"]: source["digest"] for source in found["package"][side]["sources"]}
        for side in ("base", "head")
    )
    assert base["package.py"] == head["package.py"]
    assert base["src/mylib/pace.py"] != head["src/mylib/pace.py"]
    assert found["tuned"]["changes"] == ["pause 0.02 -> 0.001"]
    assert [found["relative"][side]["status"] for side in ("base", "head")] == ["passed", "skipped"]
    [note] = [note for note in json.loads(result.stdout)["notes"] if "same on both sides" in note]
    assert "outside.py" in note


def test_the_repository_is_untouched_and_nothing_is_left(story):
    result, _, repo, before = story
    assert repo.fingerprint() == before
    assert not list((repo.root.parent / "tmp").glob("kbench-*/"))
    assert "tmp/kbench-" not in result.stdout


def test_both_sides_are_kept_as_valid_stored_runs(story):
    _, found, repo, _ = story
    out = repo.root.parent / "out"
    base, head = load(out / "base"), load(out / "head")
    assert (base.commit, base.dirty, head.dirty) == (repo.git("rev-parse", "HEAD"), False, True)
    kept = {row.implementation: row for row in head.results}
    assert kept["package"].median_ns == found["package"]["head"]["median_ns"]
    assert (kept["wrong"].status, "gone" in kept) == ("incorrect_numerical", False)
    validated = kbench("validate", out / "base", out / "head")
    assert validated.returncode == 0, validated.stdout + validated.stderr
    again = rows(kbench("compare", "--runs", out / "base", out / "head", "--json"))
    assert {row["implementation"]: row["verdict"] for row in again}["wrong"] == "broken"


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    files = {"op.yaml": case_file(**sources("k")), "reference.py": REFERENCE, "k.py": kernel()}
    repo.commit(files)
    return repo


def test_the_sides_take_turns_in_fresh_workers_on_the_same_cores(repo, tmp_path):
    log = tmp_path / "calls.log"
    watcher = f"""
        import os, time
        from built import SIDE
        def reference(x):
            began = time.monotonic()
            time.sleep(0.002)
            cores = ",".join(map(str, sorted(os.sched_getaffinity(0))))
            with open({str(log)!r}, "a") as file:
                print(began, time.monotonic(), os.getpid(), SIDE, cores, file=file)
            return x * 2
    """
    for side in "AB":
        repo.commit({"reference.py": watcher, "side": f"SIDE = {side!r}"})
    options = ("--impl", "reference", "--build", "cp side built.py", "--format", "markdown")
    result = kbench("compare", "HEAD~", "HEAD", *QUICKLY, *options, cwd=repo.root)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| vec | reference |" in result.stdout
    calls = [line.split() for line in log.read_text().splitlines()]
    assert all(float(one[1]) <= float(two[0]) for one, two in pairwise(calls))
    oracle, *workers = dict.fromkeys(tuple(call[2:]) for call in calls)
    assert oracle[1] == "B"
    assert "".join(side for _, side, _ in workers).startswith("ABBA" * (MIN_ROUNDS // 2))
    for first, second in zip(workers[::2], workers[1::2], strict=True):
        assert first[2] == second[2]
        turns = [call[2] for call in calls if call[2] in (first[0], second[0])]
        assert sum(one != two for one, two in pairwise(turns)) >= 6


def test_a_reference_that_newly_skips_or_fails_is_broken(repo):
    sweep = case_file(**sources("k")) + "        sweep: {n: [1, 2, 3]}\n"
    broken = """
        def reference(x):
            if len(x) == 1:
                raise NotImplementedError("too short")
            return 1 / 0
    """
    repo.write({"op.yaml": sweep, "reference.py": broken})
    result = kbench("compare", "HEAD", ".", *QUICKLY, "--json", "--shard", "1/2", cwd=repo.root)
    found = {(row["case"], row["implementation"]): row for row in rows(result)}
    assert (result.returncode, {case for case, _ in found}) == (1, {"vec[n=1]", "vec[n=3]"})
    assert [row["verdict"] for row in found.values()] == ["broken"] * 2 + ["incomparable"] * 2
    assert "newly skipped: too short" in found["vec[n=1]", "reference"]["reason"]
    assert "invalid_reference" in found["vec[n=3]", "reference"]["reason"]


def test_sources_that_are_all_outside_are_refused(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"README": "no kernels"})
    result = kbench("compare", "HEAD", ".", "tile_reverse", cwd=repo.root)
    assert result.returncode == 2
    assert "both sides would run the same code" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_nothing_behind(repo, tmp_path, number):
    marker, scratch = tmp_path / "pid", tmp_path / "tmp"
    scratch.mkdir()
    top = f"import os, pathlib\npathlib.Path({str(marker)!r}).write_text(str(os.getpid()))"
    repo.write({"reference.py": kernel(600, top=top).replace("def run", "def reference")})
    before = repo.fingerprint()
    with subprocess.Popen(
        [sys.executable, "-m", "kbench", "compare", "HEAD", ".", *QUICKLY],
        cwd=repo.root,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (marker.exists() and marker.read_text()):
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not list(scratch.glob("kbench-*/"))
    assert repo.fingerprint() == before
    with pytest.raises(ProcessLookupError):
        os.kill(int(marker.read_text()), 0)
