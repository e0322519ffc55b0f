"""A profiler that is forbidden, crashes or slows its process costs no row its time."""

import json

import pytest

from kbench import load
from tests.compare.repository import Repo
from tests.launches.devices import SLOWED_NS
from tests.support import backends, kbench
from tests.toy import write_op

# It is slow enough to get a batch for each case. From the second on, it waits for the device.
WAITS_LATER = """
from tests.launches.devices import OPENED

seen = []

def waits_later(x):
    seen.append(len(x))
    if seen.count(len(x)) == 2:
        time.sleep(0.06)
    if len(x) > 64:
        OPENED[0].synchronize()
    return x + x
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """They all take the stand-in's name, so that its ceilings are measured only once."""
    return lambda name: backends(
        tmp_path_factory.mktemp("plugin"), standin=f"tests.launches.devices:{name}"
    )


def run(folder, env, backend, *options, **op):
    out = "--out", folder / "run"
    done = kbench(
        "run", write_op(folder, **op), "--backend=standin", *out, *options, env=env(backend)
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return load(folder / "run").results, " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("backend", "why"),
    [("Forbidden", "this user may not profile the GPU"), ("Crashes", "crashed with SIGSEGV")],
)
def test_a_row_without_a_profiler_is_timed_and_says_why(tmp_path, env, backend, why):
    rows, text = run(tmp_path, env, backend, sizes=(64, 128))
    assert [(row.status, row.launches) for row in rows] == 4 * [("passed", None)]
    assert all(why in row.to_json()["why_no_launches"] for row in rows)
    assert "No launches were recorded for 4 rows" in text


def test_the_kernels_timer_is_exit_3_where_profiling_is_forbidden(tmp_path, env):
    options = "--backend=standin", "--timer", "kernels", "--out", tmp_path / "run"
    done = kbench("run", write_op(tmp_path), *options, env=env("Forbidden"))
    assert (done.returncode, "may not profile" in done.stderr) == (3, True)
    assert not (tmp_path / "run").exists()


def test_no_row_of_a_batch_is_sampled_after_another_was_profiled(tmp_path, env):
    rows, _ = run(tmp_path, env, "Lingers", "--protocol", "kernelbench", sizes=(64, 128, 256))
    assert [row.mean_ns < SLOWED_NS / 1000 for row in rows] == 6 * [True]
    assert {row.launches[0].registers for row in rows} == {32}


def test_a_call_that_waits_is_timed_in_a_worker_that_was_never_profiled(tmp_path, env):
    op = {"source": WAITS_LATER, "candidates": ["waits_later"], "sizes": (64, 128, 256)}
    rows = run(tmp_path, env, "Lingers", **op)[0][1::2]
    assert ["host_sync" in row.warnings for row in rows] == [False, True, True]
    assert all(row.median_ns < SLOWED_NS and row.launches for row in rows)


@pytest.mark.parametrize("backend", ["Lingers", "Crashes"])
def test_compare_is_spared_too(tmp_path, env, backend):
    repo = Repo(tmp_path)
    write_op(tmp_path, candidates=(), sizes=(64, 128))
    repo.commit()
    options = "--backend=standin", "--protocol", "kernelbench", "--threshold", 1000, "--json"
    done = kbench(
        "compare", "HEAD", "HEAD", "double.yaml", *options, cwd=tmp_path, env=env(backend)
    )
    assert done.returncode == 0, done.stdout + done.stderr
    sides = [row[side] for row in json.loads(done.stdout)["results"] for side in ("base", "head")]
    assert [side["median_ns"] < SLOWED_NS / 1000 for side in sides] == 4 * [True]
    assert {bool(side["launches"]) for side in sides} == {backend == "Lingers"}
