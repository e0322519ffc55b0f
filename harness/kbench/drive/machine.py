"""The device that a command uses, as the parent knows it: its choice, its lock and its ceilings."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from kbench import __version__
from kbench.drive.losses import DeviceDied
from kbench.drive.process import Program, RestartingWorker, Spawner, machine_errors
from kbench.errors import MachineError
from kbench.installation import cache_folder
from kbench.model.case import Case
from kbench.model.environment import Environment
from kbench.model.options import Options, WorkerSetup
from kbench.model.outcome import DEVICE_LABEL, Ceilings, Failure, Outcome, died_in_the_profiler
from kbench.model.protocols import KERNELS, Method, protocol_of
from kbench.stats.roofline import matrix_dtypes

_CACHE_TTL_S = 7 * 24 * 3600
_DISTURBED_TTL_S = 600  # A busy or throttled device shows ceilings that are too low.


# TMPDIR will not do, because job schedulers make it private to each job.
_FOLDER = "/tmp"


@dataclass(frozen=True)
class Conditions:
    setup: WorkerSetup
    ceilings: Ceilings | None  # There are none where nothing is timed.

    @property
    def one_of_several(self) -> bool:
        return self.setup.one_of_several

    @property
    def environment(self) -> Environment:
        return self.setup.environment

    @property
    def method(self) -> Method:
        return protocol_of(self.setup.protocol, self.setup.timer).method(self.environment.device)

    def labelled(self, outcome: Outcome) -> Outcome:
        """Among several devices, a row says which one it ran on."""
        own = {DEVICE_LABEL: str(self.environment.index)} if self.one_of_several else {}
        return replace(outcome, labels={**own, **outcome.labels})


@dataclass(frozen=True)
class Machine(Conditions):
    spawner: Spawner
    timeout_s: float

    def on(self, spawner: Spawner, twin: Environment) -> "Machine":
        """The machine with another device of the same model, as one of several."""
        environment = with_step(twin, self.environment.device.resolution_ns)
        setup = replace(self.setup, environment=environment, one_of_several=True)
        return replace(self, setup=setup, spawner=spawner)

    def for_cases(self, cases: Sequence[Case]) -> "Machine":
        """The machine with the matrix rates that these cases need among its ceilings."""
        dtypes = {dtype for case in cases for dtype in matrix_dtypes(case)}
        if self.ceilings is None or dtypes <= self.ceilings.flops_per_s.keys():
            return self
        return replace(self, ceilings=cached_ceilings(self.spawner, self.environment, dtypes))

    def after_profiler_failure(self, outcome: Outcome) -> "Machine | None":
        """If only recording its launches cost a row its time, the machine that records none."""
        if died_in_the_profiler(outcome) and self.setup.timer != KERNELS:
            cause = (outcome.reason or "").partition("\n")[0]
            return self.without_launches(f"the profiler is off after a failure: {cause}")
        return None

    def without_launches(self, why: str) -> "Machine":
        return replace(self, setup=replace(self.setup, why_no_launches=why))

    def worker(self, **changes: Any) -> RestartingWorker:
        """Return a worker that holds a session on this device, with these changes to its setup."""
        return RestartingWorker(
            self.spawner,
            "kbench.worker.session:Session",
            replace(self.setup, **changes),
            timeout_s=self.timeout_s,
            opening="open the device",
            program=Program() if self.setup.mode == "profile" else None,
            after_failure=self._require_life if self.one_of_several else None,
        )

    def why_dead(self) -> str:
        return why_dead(self.spawner, self.environment, self.timeout_s)

    def _require_life(self, failed: Outcome) -> None:
        """A dead device fails rows in any way, so every failure is looked into."""
        if why := self.why_dead():
            raise DeviceDied(failed, why)


def why_dead(spawner: Spawner, environment: Environment, timeout_s: float) -> str:
    """What stops a fresh worker from using the device, if anything does."""
    try:
        with RestartingWorker(spawner, "kbench.worker.backends", timeout_s=timeout_s) as worker:
            worker.call("try_device", environment)
    except (Failure, MachineError) as error:
        return str(error).partition("\n")[0] or "it does not work"
    return ""


@contextlib.contextmanager
def open_machine(
    spawner: Spawner, options: Options, cases: Sequence[Case] = ()
) -> Iterator[Machine]:
    """Choose a device and hold its lock. `cases` says which matrix rates the ceilings need."""
    environment = choose_device(spawner, options)
    with lock_unless_shared(options, environment):
        yield prepare_machine(spawner, environment, options, cases)


def lock_unless_shared(
    options: Options, environment: Environment
) -> contextlib.AbstractContextManager[None]:
    """Checks on a CPU are no different from any other program that runs there."""
    shares = options.mode == "check" and environment.device.is_cpu
    return contextlib.nullcontext() if shares else device_lock(environment)


def prepare_machine(
    spawner: Spawner, environment: Environment, options: Options, cases: Sequence[Case]
) -> Machine:
    ceilings = None
    if options.mode == "time":
        step_ns = None
        if options.timer == KERNELS:
            step_ns = ask(spawner, "span_step", environment, doing="start the profiler")
        dtypes = {dtype for case in cases for dtype in matrix_dtypes(case)}
        ceilings = cached_ceilings(spawner, environment, dtypes)
        environment = with_step(environment, step_ns or ceilings.step_ns)
    setup = WorkerSetup(
        environment, options.protocol, options.mode, budget=options.budget, timer=options.timer
    )
    return Machine(setup, ceilings, spawner, options.timeout)


def choose_device(spawner: Spawner, options: Options) -> Environment:
    (index,) = options.device
    environment: Environment = ask(spawner, "choose", options.backend, index)
    return environment


def with_step(environment: Environment, measured_ns: float) -> Environment:
    """Set the resolution to the coarser of the declared step and the measured one."""
    step_ns = max(environment.device.resolution_ns, measured_ns)
    return replace(environment, device=replace(environment.device, resolution_ns=step_ns))


def ask(spawner: Spawner, question: str, *arguments: object, doing: str = "find a device") -> Any:
    """Call a function of `worker/backends.py`, in a worker of its own."""
    spawner.progress.starting(f"waiting to {doing}")
    with machine_errors(doing), RestartingWorker(spawner, "kbench.worker.backends") as worker:
        answer = worker.call(question, *arguments)
    spawner.progress.starting("")
    return answer


def cached_ceilings(
    spawner: Spawner, environment: Environment, dtypes: Collection[str], *, refresh: bool = False
) -> Ceilings:
    """The ceilings, measured once for each environment, with a matrix rate for each of `dtypes`."""
    path = _cache_path(environment)
    known, tried = (None, set[str]()) if refresh else _read_cache(path)
    if known and tried >= set(dtypes):
        return known
    wanted = sorted({*tried, *dtypes})
    result: tuple[Ceilings, bool] = ask(
        spawner, "measure_ceilings", environment, wanted, doing="measure the device's ceilings"
    )
    measured, disturbed = result
    ttl_s = _DISTURBED_TTL_S if disturbed else _CACHE_TTL_S
    entry = {"expires": time.time() + ttl_s, "dtypes": wanted, "ceilings": asdict(measured)}
    with contextlib.suppress(OSError):  # Without a cache, the next run just measures again.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(entry))
    return measured


def known_ceilings(environment: Environment) -> Ceilings | None:
    """The ceilings, if a command has measured them lately."""
    return _read_cache(_cache_path(environment))[0]


def _cache_path(environment: Environment) -> Path:
    environment = replace(environment, device=replace(environment.device, resolution_ns=0.0))
    measured = [each.name for each in fields(Ceilings)]
    key = hashlib.sha256(f"{__version__} {measured} {environment!r}".encode()).hexdigest()[:16]
    return cache_folder() / f"ceilings-{key}.json"


def _read_cache(path: Path) -> tuple[Ceilings | None, set[str]]:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(path.read_text())
        if time.time() < entry["expires"]:
            return Ceilings(**entry["ceilings"]), set(entry["dtypes"])
    return None, set()


def lock_name(environment: Environment) -> str:
    identity = environment.device.uuid or f"{environment.backend}-{environment.index}"
    return re.sub(r"[^\w-]", "_", identity)


@contextlib.contextmanager
def device_lock(environment: Environment) -> Iterator[None]:
    device, name = environment.device, lock_name(environment)
    path = Path(os.environ.get("KBENCH_LOCK_DIR") or _FOLDER) / f"kbench-{name}.lock"
    descriptor = _open(path)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text = os.pread(descriptor, 300, 0).decode(errors="replace")
            holder = "".join(filter(str.isprintable, text)) or "another kbench run"
            print(f"waiting for {device.product}, in use by {holder}", file=sys.stderr, flush=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with contextlib.suppress(OSError):  # The text is only a courtesy to whoever waits.
            os.ftruncate(descriptor, 0)
            command = shlex.join(["kbench", *sys.argv[1:]])
            os.pwrite(descriptor, f"process {os.getpid()}: {command}".encode(errors="replace"), 0)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    """Every user must be able to open it, and Linux refuses O_CREAT on another's file in /tmp."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        os.fchmod(descriptor, 0o666)
    except OSError as error:
        raise MachineError(
            f"cannot lock the device with {path}: {error.strerror}; "
            "set KBENCH_LOCK_DIR to a folder that every user of the device can write to"
        ) from None
    return descriptor
