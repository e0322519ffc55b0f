"""Running a command as a user would, and what that cost."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import psutil

import kbench
from kbench.model.rows import Run

ROOT = Path(__file__).resolve().parents[1]
KBENCH = (sys.executable, "-m", "kbench")
_POLL_S = 0.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    largest_process_bytes: int
    all_processes_bytes: int  # sampled, and shared pages count once for each process


def cost_of(*command: str | Path, exit_codes: Container[int] = (0,)) -> Cost:
    """Exits with the command's output if it ends with any other code."""
    done, totals = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(_POLL_S):
            with contextlib.suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                totals.append(sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - began
        done.set()
        if process.returncode not in exit_codes:
            log.seek(0)
            sys.exit(log.read())
    largest = usage.ru_maxrss << 10
    return Cost(seconds, largest, max(largest, *totals))


def git(folder: Path, *arguments: str) -> str:
    identity = ("-c", "user.name=kbench", "-c", "user.email=kbench@example.invalid")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


def run_on_cpu(*arguments: str | Path) -> tuple[Run, Cost]:
    with tempfile.TemporaryDirectory() as out:
        cost = cost_of(*KBENCH, "run", *arguments, "--backend", "cpu", "--out", out)
        return kbench.load(out), cost
