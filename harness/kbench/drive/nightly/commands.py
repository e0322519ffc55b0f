"""The commands that a night runs. Each has its own process, so that a crash is recorded too."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from kbench.drive.devices import DEATH_WARNING

_PR_SET_PDEATHSIG = 1
_CLEAN_UP_S = 30


@dataclass(frozen=True)
class Finished:
    code: int
    error: str
    output: str = ""
    deaths: tuple[str, ...] = ()  # Each says that one of several devices has died.


def run_aloud(words: Sequence[str], lock: int) -> Finished:
    """All output goes to the log as it comes. The command holds `lock` until it has ended."""
    lines = []
    with _started(words, pass_fds=[lock]) as process:
        for line in process.stderr or ():
            click.echo(line, err=True, nl=False)
            lines.append(line.rstrip())
        deaths = tuple(line for line in lines if line.startswith(DEATH_WARNING))
        return Finished(process.wait(), _last_error(lines), deaths=deaths)


def run_quietly(words: Sequence[str]) -> Finished:
    with _started(words, stdout=subprocess.PIPE) as process:
        output, errors = process.communicate()
        return Finished(process.returncode, _last_error(errors.splitlines()), output)


@contextlib.contextmanager
def _started(words: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    if sys.platform == "linux":
        prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

        def end_with_the_parent() -> None:
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM), 0, 0, 0)
            if os.getppid() != parent:
                os._exit(1)

        # In a session of its own it gets one signal, and no second one cuts its clean-up short.
        options |= {"preexec_fn": end_with_the_parent, "start_new_session": True}
    command = [sys.executable, "-P", "-m", "kbench", *words]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, errors="replace", **options
    ) as process:
        try:
            yield process
        except BaseException:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                process.communicate(timeout=_CLEAN_UP_S)
            process.kill()
            raise


def _last_error(lines: list[str]) -> str:
    errors = [line for line in lines if line.lower().startswith("error: ")]
    return errors[-1].partition(" ")[2] if errors else "see the log"
