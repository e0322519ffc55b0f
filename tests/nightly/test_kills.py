"""Real signals to a real night."""

import contextlib
import signal

import psutil

from kbench.drive.nightly.night import Night
from kbench.store.reader import load
from tests.faults.processes import is_gone, started, wait_until
from tests.nightly.project import RESULTS, WORK, baselines, case_file, new_project

HANGS = """
import pathlib, time
def run(x):
    if len(x) == 16 and pathlib.Path({hold!r}).exists():
        pathlib.Path({hold!r}).write_text("reached")
        time.sleep(600)
    return x * 2
"""


def test_a_killed_night_keeps_its_rows_and_a_repeat_finishes_it(tmp_path):
    repo, hold = new_project(tmp_path / "repo"), tmp_path / "hold"
    files = {"cases/kernel.py": HANGS.format(hold=str(hold))}
    # The first file's rows are finished before the second's begin.
    files |= {f"cases/{op}.yaml": case_file(op, [n]) for op, n in (("double", 8), ("twice", 16))}
    commit = repo.commit(files)
    words = ["nightly", "cases", "--backend=cpu", "--protocol=hot", "--budget=0.02", "--night=n1"]
    for number in (signal.SIGKILL, signal.SIGINT):
        hold.write_text("")
        with started(*words, cwd=repo.root) as night:
            wait_until(hold.read_text)
            below = [child.pid for child in psutil.Process(night.pid).children(recursive=True)]
            night.send_signal(number)
            wait_until(lambda pids=below: all(map(is_gone, pids)))
            _, errors = night.communicate()
        assert ("--night n1" in errors) == (number == signal.SIGINT)
        assert baselines(repo) == {}
    kept = {row.key: row.samples_digest for row in load(repo.root / WORK / "cpu/n1").results}
    assert kept

    hold.unlink()
    with contextlib.ExitStack() as stack:
        other = Night("cpu", "n0", repo.root / RESULTS, repo.root / WORK)
        with other.results_lock():
            night = stack.enter_context(started(*words, cwd=repo.root))
            assert night.stderr.readline() == "waiting for another night on cpu\n"
        _, errors = night.communicate()
    assert night.returncode == 0, errors
    rows = {row.key: row.samples_digest for row in load(repo.root / RESULTS / "runs").results}
    assert len(rows) == 4
    assert kept.items() <= rows.items()
    assert baselines(repo) == {"n1": commit}
