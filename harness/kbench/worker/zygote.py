"""The process that imports torch once and forks the workers. It never opens a device.

It outlives a killed parent just long enough to kill every worker and all that they started.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import signal
import socket
import sys
from collections.abc import Mapping

import psutil

from kbench.installation import BACKENDS, LANGUAGES, SHIPPED_LANGUAGES, entry_points
from kbench.worker.caches import redirect_caches
from kbench.worker.serve import serve

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_REQUEST_BYTES = 1 << 16

_Program = tuple[tuple[str, ...], Mapping[str, str | None]]  # A wrapper, and its variables.


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _fork(control: socket.socket, descriptors: list[int], program: _Program | None) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            control.close()
            os.setsid()
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            # A kernel's daemons then stay below its worker for as long as that lives.
            _prctl(_PR_SET_CHILD_SUBREAPER, 1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if program:
                _exec_worker(descriptors, program)
            serve(*descriptors)
        finally:
            os._exit(0)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _exec_worker(descriptors: list[int], program: _Program) -> None:
    """A profiler sets itself up when a program starts, and its threads do not survive a fork."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    for output in (1, 2):  # A wrapper that cannot start the worker says why in the worker's log.
        os.dup2(descriptors[1], output)
    wrapper, variables = program
    command = [*wrapper, sys.executable, "-P", "-m", "kbench.worker.serve", *map(str, descriptors)]
    wanted = {**os.environ, **variables}
    os.execve(command[0], command, {k: v for k, v in wanted.items() if v is not None})


def _kill(pid: int) -> int:
    """Kill a child and its process group, and return its exit code."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _kill_all_but(workers: set[int]) -> None:
    # Each death hands its children to this process, the subreaper.
    while strays := [child for child in psutil.Process().children() if child.pid not in workers]:
        for stray in strays:
            _kill(stray.pid)


def _preload() -> None:
    """Do once what every worker would otherwise do for itself."""
    importlib.import_module("kbench.worker.session")
    entry_points(BACKENDS)
    # Another package's language might open a device on import, which a fork does not survive.
    for name in SHIPPED_LANGUAGES:
        with contextlib.suppress(Exception):  # The worker that needs it says what is wrong.
            entry_points(LANGUAGES)[name].load()
    gc.freeze()  # A worker's collections then neither walk nor copy all of torch.


def main(control: socket.socket) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    redirect_caches()
    _preload()
    workers: set[int] = set()
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(control, _REQUEST_BYTES, 3)
            if not message:
                return
            if descriptors:
                answer = _fork(control, descriptors, pickle.loads(message))
                workers.add(answer)
            else:
                pid = pickle.loads(message)
                answer = _kill(pid)
                workers.discard(pid)
                _kill_all_but(workers)
            control.sendall(pickle.dumps(answer))
    except ConnectionError:
        pass
    finally:
        _kill_all_but(set())
        os._exit(0)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
