"""Runs kbench's commands in forks of a process that has imported torch already.

Importing torch and sampling take most of a small command's time, and the tests run hundreds. So
these commands also sample for less long. Each still gets its own parent, zygote and workers, and
its own folder and environment.
"""

import gc
import importlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path

PRELOADED = (
    *(f"kbench.cli.{command}" for command in ("run", "compare", "compile", "report", "validate")),
    "kbench.store.writer",
    "kbench.worker.session",
    *(f"kbench_backends.languages.{name}" for name in ("triton", "cupy", "opencl")),
    "torch.fx.experimental.symbolic_shapes",  # Each worker on the stand-in device needs it.
)


def run(arguments, cwd, env, timeout):
    """What `subprocess.run` would give for `python -m kbench`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        code = _ask(_server(), [arguments, str(cwd), env, timeout], stdout, stderr)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


def write_command(folder):
    """Write a `kbench` for shell scripts to call. Return the descriptor that they must inherit."""
    descriptor, script = _server().fileno(), folder / "kbench"
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", __file__])} {descriptor} "$@"\n'
    )
    script.chmod(0o755)
    return descriptor


def _ask(control, request, stdout, stderr):
    socket.send_fds(control, [json.dumps(request).encode()], [stdout.fileno(), stderr.fileno()])
    return int(control.recv(16))


@cache
def _server():
    """It ends when this process does, which closes the socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    return ours


def _serve(control):
    for module in PRELOADED:
        importlib.import_module(module)
    _sample_briefly()
    gc.freeze()
    while True:
        request, outputs, _, _ = socket.recv_fds(control, 1 << 20, 2)
        if not request:
            return
        pid = _fork(_command, outputs, *json.loads(request))
        for descriptor in outputs:
            os.close(descriptor)
        control.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _sample_briefly():
    """Only the time limits shrink. The least numbers of samples and rounds stay as they are."""
    from kbench.drive import pairs
    from kbench.engine.timing import measure, sampler

    measure._DEFAULT_NS /= 8
    pairs._ROUND_S /= 5
    sampler._WARM_AT_MOST_NS /= 5


def _fork(function, outputs, *arguments):
    if pid := os.fork():
        return pid
    code = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(outputs[0], 1)
        os.dup2(outputs[1], 2)
        function(*arguments)
    except SystemExit as exit:
        code = exit.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _command(arguments, cwd, env, timeout):
    from kbench.cli import main
    from kbench.drive import process

    signal.alarm(timeout)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = arguments
    process._start_zygote = _ForkedZygote
    main(prog_name="kbench")


class _ForkedZygote:
    """It has the two methods of `subprocess.Popen` that the spawner calls."""

    def __init__(self, control, log):
        self._pid = _fork(self._main, [log.fileno()] * 2, control)

    @staticmethod
    def _main(control):
        from kbench.worker import zygote

        os.setsid()
        # The parent's end of the socket must close here, or the zygote would never see it go.
        os.closerange(3, control.fileno())
        os.closerange(control.fileno() + 1, 1024)
        zygote.main(control)

    def terminate(self):
        os.kill(self._pid, signal.SIGTERM)

    def wait(self, timeout):
        os.waitpid(self._pid, 0)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        _serve(socket.socket(fileno=0))
    else:
        asked = [sys.argv[2:], str(Path.cwd()), dict(os.environ), 600]
        sys.exit(_ask(socket.socket(fileno=int(sys.argv[1])), asked, sys.stdout, sys.stderr))
