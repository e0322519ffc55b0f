"""What a user sees before the table."""

import contextlib
import os
import pty
import subprocess
import sys

from kbench.drive.progress import ProgressLines
from tests.toy import write_op


def test_a_terminal_shows_each_row_as_it_finishes(tmp_path):
    # With no `outputs`, a worker reads the case before the rows can be counted.
    write_op(tmp_path).write_text(
        "reference: double.py:reference\ncandidates: {good: double.py:good}\n"
        "cases: [{name: vec, inputs: {x: {shape: [64], dtype: float32, dist: normal}}}]\n"
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "kbench", "check", "double.yaml"]
    env, shown = os.environ | {"TERM": "xterm", "COLUMNS": "120"}, b""
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    text = shown.decode()
    assert process.returncode == 0, text
    steps = "find a device", "reading vec", "[1/2] vec reference: checked", "checking vec good"
    places = [text.index(step) for step in (*steps, "[2/2] vec good: checked", "2 checked")]
    assert places == sorted(places)


def test_a_long_wait_is_explained_once(capsys):
    progress = ProgressLines()
    progress.starting("checking vec inductor")
    for seconds in (1, 6, 7):
        progress.waiting(seconds, "running the kernel")
    assert capsys.readouterr().err == (
        "still checking vec inductor: running the kernel, whose first call may compile it\n"
    )
