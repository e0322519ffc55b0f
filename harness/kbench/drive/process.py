"""How the parent manages workers: starting them, calling them under a timeout, killing them."""

import contextlib
import fcntl
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import psutil

from kbench import heartbeat
from kbench.drive.progress import Progress
from kbench.errors import MachineError
from kbench.model.options import DEFAULT_TIMEOUT_S
from kbench.model.outcome import Failure, Outcome, Status, is_failure

_POLL_S = 0.25
_EXIT_S = 120.0  # A profiler or a sanitizer gets this long to write its results.
_KILL_S = 60.0
_OWN_SIGNAL_S = 2.0
_LOG_BYTES = 4096
_LOG_LIMIT_BYTES = 64 << 20
_RESERVE_BYTES = 256 << 20


class Program(NamedTuple):
    """How a worker starts that is a program of its own, and not a fork."""

    wrapper: tuple[str, ...] = ()  # These words go before Python's, and the first is a path.
    variables: Mapping[str, str | None] = {}  # None takes one out of the environment.


class Spawner:
    """Starts importing torch at once, in another process; workers then cost milliseconds."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self._control, theirs = socket.socketpair()
        self._log = _scratch_file()
        with theirs:
            self._zygote = _start_zygote(theirs, self._log)
        self._used = False
        self._in_sync = True
        self._stuck = self._interrupted = False

    def interrupt(self) -> None:
        """Pass Ctrl-C on to the thread that calls these workers, as only the main one gets it."""
        self._interrupted = True

    def _ask(self, request: int | tuple[object, ...] | None, descriptors: list[int]) -> int:
        """With descriptors, start a fork or a `Program`. Without, kill the worker of this pid."""
        if self._stuck and descriptors:
            raise MachineError("a worker did not end when it was killed, so the driver is stuck")
        if not self._in_sync:  # An interrupt left an answer unread. Closing kills every worker.
            return 0
        self._used, self._in_sync = True, False
        try:
            self._control.settimeout(None if descriptors else _KILL_S)
            socket.send_fds(self._control, [pickle.dumps(request)], descriptors)
            answer: int = pickle.loads(self._control.recv(256))
        except TimeoutError:
            self._stuck = True
            return -signal.SIGKILL
        except (OSError, EOFError):
            raise MachineError(f"cannot start a worker process\n{_drain(self._log)}") from None
        self._in_sync = True
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.close()
        if not (self._used and self._in_sync):
            self._zygote.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):  # A stuck driver can block a kill.
            self._zygote.wait(30)
        self._log.close()


class RestartingWorker:
    """A worker that starts when it is first called, and is replaced after any failure.

    `target` names the module, or the `module:Class` to build from `arguments`, that it serves. The
    timeout applies to each step that begins with `heartbeat.beat`. If `opening` is given, a worker
    that does not start raises `MachineError("cannot {opening}: ...")`. With a `program`, it
    starts and exits as an ordinary program does, which takes seconds. `attempt` calls
    `after_failure` with each outcome that failed, once the worker is gone.
    """

    def __init__(
        self,
        spawner: Spawner,
        target: str,
        *arguments: object,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        opening: str | None = None,
        program: Program | None = None,
        after_failure: Callable[[Outcome], None] | None = None,
    ) -> None:
        self._spawn = partial(_WorkerProcess, spawner, program)
        self._target = target, arguments
        self._timeout_s = timeout_s
        self._opening = opening
        self._after_failure = after_failure
        self._process: _WorkerProcess | None = None
        self._cannot_start: Exception | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.alive

    def call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """Return the method's result, or raise `Failure` for whatever goes wrong in the worker."""
        process = self._process if self._process and self._process.alive else self._start()
        try:
            return process.call(method, arguments, timeout_s or self._timeout_s)
        except (Failure, MachineError) as error:
            # A device fault poisons its context, so only a skip leaves a worker to be trusted.
            if not isinstance(error, Failure) or is_failure(error.status):
                self.close()
            raise

    def attempt(self, method: str, *arguments: object) -> Any:
        """As `call`, but a failure comes back as an `Outcome`, and every outcome has its log."""
        try:
            result = self.call(method, *arguments)
        except Failure as failure:
            result = failure.outcome()
        if isinstance(result, Outcome):
            result = replace(result, log=self.printed())
            if is_failure(result.status):
                self.close()
                if self._after_failure:
                    self._after_failure(result)
        return result

    def printed(self) -> str:
        """What the worker has printed since this was last asked, cut short."""
        return self._process.printed() if self._process else ""

    def close(self) -> None:
        if self._process:
            self._process.close()

    def _start(self) -> "_WorkerProcess":
        if self._cannot_start:  # Another try would end the same way, perhaps after a whole timeout.
            raise self._cannot_start
        self._process = process = self._spawn()
        try:
            with machine_errors(self._opening) if self._opening else contextlib.nullcontext():
                process.call(*self._target, self._timeout_s)
        except (Failure, MachineError) as error:
            self._cannot_start = error
            process.close()
            raise
        return process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _WorkerProcess:
    """One worker process. Any error in it raises `Failure`, and a crash or timeout ends it."""

    def __init__(self, spawner: Spawner, program: Program | None) -> None:
        self._spawner = spawner
        self._is_program = program is not None
        self._idle = True
        self._timeout_s = DEFAULT_TIMEOUT_S
        self._connection, theirs = Pipe()
        self._log = _scratch_file()
        self._printed = ""
        self._beat: float | None = None
        self._oom_kills = _oom_kills()
        with theirs, _scratch_file(heartbeat.SIZE) as shared:
            self._heartbeat = heartbeat.Heartbeat(shared.fileno())
            descriptors = [theirs.fileno(), self._log.fileno(), shared.fileno()]
            self.pid = spawner._ask(program and tuple(program), descriptors)
        self.alive = True

    def call(self, method: str, arguments: tuple[object, ...], timeout_s: float) -> Any:
        self._timeout_s = timeout_s
        self._heartbeat.beat("starting")
        self._idle, began = False, time.monotonic()
        try:
            self._connection.send((method, arguments))
            while not (self._spawner._interrupted or self._connection.poll(_POLL_S)):
                self._watch()
                self._spawner.progress.waiting(time.monotonic() - began, self.stage)
            if self._spawner._interrupted:
                raise KeyboardInterrupt
            result, error = self._connection.recv()
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._exit_failure() from None
        self._idle = True
        if error is not None:
            raise error
        return result

    @property
    def stage(self) -> str:
        return self._heartbeat.read()[1]

    def printed(self) -> str:
        text, self._printed = self._printed, ""
        return text + (_drain(self._log) if self.alive else "")

    def close(self) -> int:
        """Kill the worker and all that it started, and return its exit code."""
        if not self.alive:
            return 0
        self.alive = False
        if self._is_program and self._idle:
            self._let_it_exit()
        code = self._spawner._ask(self.pid, [])
        self._printed = _drain(self._log)
        self._connection.close()
        self._log.close()
        return code

    def _let_it_exit(self) -> None:
        """Wait for a normal exit, because a profiler such as rocprofv3 writes nothing before it."""
        self._connection.close()
        deadline = time.monotonic() + min(self._timeout_s, _EXIT_S)
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(_POLL_S / 10)

    def _watch(self) -> None:
        try:
            process = psutil.Process(self.pid)
            ended, used = process.status() == psutil.STATUS_ZOMBIE, process.memory_info().rss
        except psutil.Error:
            ended, used = True, 0
        if ended:  # A child of the worker can keep the channel open after it ends.
            raise self._exit_failure()
        earlier, self._beat = self._beat, self._heartbeat.read()[0]
        # Two equal reads show that the heartbeat was not torn.
        if earlier == self._beat and time.monotonic() - earlier > self._timeout_s:
            raise self._abort("timeout", f"no answer in {self._timeout_s:g} s (--timeout)")
        if used > 4 * _RESERVE_BYTES and psutil.virtual_memory().available < _RESERVE_BYTES:
            raise self._abort("resource_exceeded", f"ran out of memory at {used:,} bytes")
        if os.fstat(self._log.fileno()).st_size > _LOG_LIMIT_BYTES:
            self._log.truncate(_LOG_BYTES)

    def _abort(self, status: Status, what: str) -> Failure:
        self.close()
        return Failure(status, f"{what} while {self.stage}")

    def _exit_failure(self) -> Failure:
        code = self.close()
        if code == -signal.SIGKILL and _oom_kills() > self._oom_kills:
            return self._abort("resource_exceeded", "killed for running out of memory")
        if -code in (signal.SIGTERM, signal.SIGKILL):
            # A scheduler ends a job by signalling each process. If ours follows, no row has failed.
            time.sleep(_OWN_SIGNAL_S)
        if code < 0:
            name = next((known.name for known in signal.Signals if known == -code), str(-code))
            return self._abort("runtime_error", f"the process crashed with {name}")
        return self._abort("runtime_error", f"the process exited with code {code}")


@contextlib.contextmanager
def machine_errors(doing: str) -> Iterator[None]:
    """Turn a `Failure` into a `MachineError`. Use it around calls that run no kernel code."""
    try:
        yield
    except Failure as failure:
        raise MachineError(f"cannot {doing}: {failure.reason}") from None


def _start_zygote(control: socket.socket, log: IO[bytes]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "kbench.worker.zygote", str(control.fileno())],
        pass_fds=[control.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )


def _scratch_file(size: int = 0) -> IO[bytes]:
    """An unnamed file to append to; in memory where possible, so a full disk does not matter."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("kbench"), "a+b", buffering=0)
    else:
        file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    file.truncate(size)
    return file


def _drain(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    if size <= _LOG_BYTES:
        text = os.pread(log.fileno(), size, 0)
    else:
        half = _LOG_BYTES // 2
        ends = (os.pread(log.fileno(), half, offset) for offset in (0, size - half))
        text = b"\n[...]\n".join(ends)
    log.truncate(0)
    return text.decode(errors="replace")


def _oom_kills() -> int:
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0
