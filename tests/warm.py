"""Runs kbench's commands in forks of a process that has imported torch already.

Importing torch and sampling take most of a small command's time, and the tests run hundreds. So
these commands also sample for less long, and evict less of a CPU's cache. Each still gets its own
parent, zygote and workers, and its own folder and environment.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from dataclasses import replace
from functools import cache
from pathlib import Path

# Dynamo is left out, since workers must cope with what its import does to torch.
FOR_WORKERS = (
    "kbench.worker.zygote",
    "kbench.worker.session",
    *(f"kbench_backends.languages.{name}" for name in ("triton", "cupy", "opencl", "inductor")),
    "numpy.ma",
    "numpy.random",
    # Each worker on the stand-in device needs these two.
    "torch.distributed.tensor",
    "torch.fx.experimental.symbolic_shapes",
)
OPTIONAL = ("pyopencl.array",)
FOR_THE_PARENT = (
    *(f"kbench.cli.{command}" for command in ("run", "compare", "compile", "report", "validate")),
    "kbench.store.writer",
)
SMALL_CACHE_BYTES = 2 << 20
SMALL_RING_BYTES = 9 << 20  # The toy op's most slots must still fall short of it.
_parents_own = set()
_set_by_imports = {}


def run(arguments, cwd, env, timeout):
    """What `subprocess.run` would give for `python -m kbench`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        code = _ask(_server()[0], [arguments, str(cwd), env, timeout], stdout, stderr)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


def write_command(folder):
    """Write a `kbench` for shell scripts to call, and return its path."""
    client = shlex.join([sys.executable, "-P", "-S", __file__, _server()[0]])
    (script := folder / "kbench").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    script.chmod(0o755)
    return script


def _ask(address, request, stdout, stderr):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.connect(address)
        socket.send_fds(control, [json.dumps(request).encode()], [stdout.fileno(), stderr.fileno()])
        return int(control.recv(16))


@cache
def _server():
    """Its address and its process. It ends when this process does, which closes its input."""
    address = str(Path(tempfile.mkdtemp(prefix="warm-"), "socket"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", __file__, "--serve", str(listener.fileno())]
        server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    return address, server


def _serve(listener):
    listener.set_inheritable(False)
    try:
        _preload()
        _sample_briefly()
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as control:
                request, outputs, _, _ = socket.recv_fds(control, 1 << 20, 2)
                pid = _fork(_command, outputs, *json.loads(request))
                for descriptor in outputs:
                    os.close(descriptor)
                control.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        shutil.rmtree(Path(listener.getsockname()).parent)


def _preload():
    gc.disable()
    given = dict(os.environ)
    for module in FOR_WORKERS:
        importlib.import_module(module)
    for module in OPTIONAL:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    before = set(sys.modules)
    for module in FOR_THE_PARENT:
        importlib.import_module(module)
    _parents_own.update(name for name in sys.modules.keys() - before if name.startswith("kbench."))
    _set_by_imports.update(os.environ.items() - given.items())
    gc.freeze()
    gc.enable()


def _sample_briefly():
    """Only the time limits shrink. The least numbers of samples and rounds stay as they are."""
    from kbench.drive import pairs
    from kbench.engine.timing import measure, sampler

    measure._DEFAULT_NS /= 8
    pairs._ROUND_S /= 5
    sampler._WARM_AT_MOST_NS /= 5


def _shrink_the_cpus_work():
    """Evicting a server's cache, or filling a ring past it, takes longer than these kernels do.

    Only the workers that time rows see a small one. The ceilings, which are kept for later runs,
    and the stored environment are still the machine's own.
    """
    from kbench.engine.timing import sampler
    from kbench.worker import session

    open_device = session.open_device

    def open_with_a_small_cache(environment):
        if (info := environment.device).is_cpu:
            small = replace(info, cache_bytes=min(info.cache_bytes, SMALL_CACHE_BYTES))
            environment = replace(environment, device=small)
            sampler.KERNELBENCH_FILL_BYTES = 2 * SMALL_CACHE_BYTES
            sampler._RING_BYTES = SMALL_RING_BYTES
            sampler._MAX_CALLS = 64  # A kernel that stops the clock gets this many in each batch.
        return open_device(environment)

    session.open_device = open_with_a_small_cache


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
    os.environ.update(_set_by_imports | env)  # PyOpenCL finds PoCL by a variable that it sets.
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = arguments
    process._start_zygote = _ForkedZygote
    if "--self-test" not in arguments:
        _shrink_the_cpus_work()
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
        # A real zygote lacks these, and each worker would search them for patches again and again.
        for name in _parents_own:
            del sys.modules[name]
        zygote.main(control)

    def terminate(self):
        os.kill(self._pid, signal.SIGTERM)

    def wait(self, timeout):
        os.waitpid(self._pid, 0)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        _serve(socket.socket(fileno=int(sys.argv[2])))
    else:
        asked = [sys.argv[2:], str(Path.cwd()), dict(os.environ), 600]
        sys.exit(_ask(sys.argv[1], asked, sys.stdout, sys.stderr))
