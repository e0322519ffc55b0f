"""Faults that any command can meet: an early Ctrl-C, a hangup, and output that goes nowhere."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

RUN = str(ROOT / "tests/records/format2")
SIGNAL_ON_IMPORT = """
import os, runpy, signal, sys
def hook(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        os.kill(os.getpid(), signal.{name})
sys.addaudithook(hook)
runpy.run_module("kbench", run_name="__main__")
"""


def signalled(name, module, *wrapper):
    script = SIGNAL_ON_IMPORT.format(name=name, module=module)
    command = [*wrapper, sys.executable, "-c", script, "list", "tile_reverse"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_ctrl_c_while_the_command_loads_is_no_traceback():
    result = signalled("SIGINT", "click")
    assert (result.returncode, result.stderr) == (130, "interrupted\n")


def test_a_hangup_is_ignored_under_nohup():
    assert signalled("SIGHUP", "yaml", "nohup").returncode == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["report", RUN, "--format", "markdown"]])
def test_a_full_output_is_one_line_and_exit_3(arguments):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "kbench", *arguments]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    message = "error: cannot write the output: No space left on device\n"
    assert (result.returncode, result.stderr) == (3, message)
