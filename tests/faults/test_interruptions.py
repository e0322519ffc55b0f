"""What happens to kbench itself: signals, a full disk, and a second run on the device."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import kbench as api
from tests.faults.processes import is_gone, started, wait_until
from tests.support import kbench, rows
from tests.toy import write_op

PAUSES = """
def pauses(x):
    if len(x) == 200 and (HERE / "pause").exists():
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        (HERE / "paused").touch()
        while (HERE / "pause").exists():
            time.sleep(0.02)
    return x + x
"""
RUN = ("run", "first.yaml", "double.yaml", "--out", "out", "--json")


def write_ops(folder, source):
    """Rows are stored as their batch ends, and each file's rows are a batch."""
    first = write_op(folder, source, ["pauses"], sizes=[100]).read_text()
    (folder / "first.yaml").write_text(first.replace("op: double", "op: first"))
    write_op(folder, source, ["pauses"], sizes=[200])


@pytest.fixture
def folder(tmp_path):
    write_ops(tmp_path, PAUSES)
    (tmp_path / "pause").touch()
    return tmp_path


def interrupt(folder, number):
    with started(*RUN, cwd=folder) as process:
        wait_until((folder / "paused").exists)
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        assert len(family) >= 3
        os.killpg(process.pid, number)
        _, errors = process.communicate()
    wait_until(lambda: all(map(is_gone, family)))
    (folder / "pause").unlink()
    return process.returncode, errors


def records(folder):
    return {path.name: path.read_bytes() for path in (folder / "out/records").glob("*.json")}


def assert_resumes(folder):
    assert not api.load(folder / "out").complete
    assert kbench("validate", "out", cwd=folder).returncode == 0
    before = records(folder)
    result = kbench(*RUN, "--resume", cwd=folder)
    assert [row["status"] for row in rows(result)] == ["passed"] * 4
    assert before.items() < records(folder).items()
    assert api.load(folder / "out").complete
    assert kbench("validate", "out", cwd=folder).returncode == 0
    return before


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_leaves_no_process_and_a_run_that_resumes(number, code, folder):
    returned, errors = interrupt(folder, number)
    assert returned == code
    assert "Traceback" not in errors
    assert ("--out out --resume" in errors) == (number != signal.SIGKILL)
    assert len(assert_resumes(folder)) == 2


def test_resume_refuses_other_sources_another_machine_and_another_protocol(folder):
    interrupt(folder, signal.SIGKILL)
    before = records(folder)

    def refusal(*options, env=None):
        result = kbench(*RUN, *options, cwd=folder, env=env)
        assert (result.returncode, records(folder)) == (2, before), result.stderr
        return result.stderr

    assert "--resume" in refusal()
    assert "protocol" in refusal("--resume", "--protocol", "hot")
    assert "image" in refusal("--resume", env={"KBENCH_IMAGE_DIGEST": f"sha256:{'0' * 64}"})
    with (folder / "double.py").open("a") as file:
        file.write("# edited\n")
    assert "double.py" in refusal("--resume")


def test_a_second_run_waits_and_says_for_what(folder):
    with started(*RUN, cwd=folder) as first:
        wait_until((folder / "paused").exists)
        with started("run", "first.yaml", "--json", cwd=folder) as second:
            assert f"in use by process {first.pid}: kbench run" in second.stderr.readline()
            assert not list(folder.glob("kbench-runs/*/records/*"))
            (folder / "pause").unlink()
            assert len(json.loads(second.communicate()[0])["results"]) == 2
        first.communicate()
    assert first.returncode == second.returncode == 0


def test_an_out_that_cannot_be_written_is_an_error_before_any_kernel_runs(folder):
    result = kbench("run", "double.yaml", "--out", "double.py/out", cwd=folder)
    assert result.returncode in (2, 3)
    assert "double.py" in result.stderr
    assert "reference" not in result.stderr
    assert "Traceback" not in result.stderr


FILLS = """
def pauses(x):
    if len(x) == 200 and (HERE / "pause").exists():
        (HERE / "pause").unlink()
        if (HERE / "disk").is_mount():
            subprocess.run("cat /dev/zero > disk/junk", shell=True)
        else:
            import psutil
            psutil.Process().parent().parent().rlimit(psutil.RLIMIT_FSIZE, (10, 10))
    return x + x
"""


def test_a_full_disk_is_a_clear_error_and_earlier_files_stay_whole(folder):
    """On a small tmpfs; where mounting one is not allowed, under a limit on the size of files."""
    write_ops(folder, FILLS)
    (folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=4m none disk"
    run = (
        '"$0" -m kbench run f*.yaml d*.yaml --out disk/out; code=$?; cp -r disk/out out; exit $code'
    )
    private = ["unshare", "-rm", "sh", "-c"]
    can_mount = subprocess.run([*private, mount], cwd=folder).returncode == 0
    command = [*private, f"{mount}; {run}"] if can_mount else ["sh", "-c", run]
    result = subprocess.run([*command, sys.executable], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 3
    assert "the disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    assert len(assert_resumes(folder)) == 2


def test_a_scheduler_that_signals_the_workers_first_costs_no_row(folder):
    with started(*RUN, cwd=folder) as process:
        wait_until((folder / "paused").exists)
        (zygote,) = psutil.Process(process.pid).children()
        workers = zygote.children()
        for worker in workers:
            worker.terminate()
        wait_until(lambda: all(is_gone(worker.pid) for worker in workers))
        time.sleep(0.3)
        process.terminate()
        process.communicate()
    (folder / "pause").unlink()
    assert len(assert_resumes(folder)) == 2
