"""`kbench doctor`: what this machine can do, and the self-test of its timer and guards."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

from kbench import __version__, installation
from kbench.drive.devices import Devices
from kbench.drive.machine import Machine, ask, cached_ceilings, choose_device, device_lock
from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.drive.run import supervise
from kbench.drive.run.ledger import RowsInMemory
from kbench.errors import MachineError
from kbench.installation import self_test_folder
from kbench.model.case import Case, Implementation
from kbench.model.environment import DoctorReport, Environment, Finding, SelfTest
from kbench.model.options import Mode, Options, Selection, WorkerSetup
from kbench.model.outcome import Failure
from kbench.model.rows import Row
from kbench.spec.load import load_cases
from kbench.stats.roofline import MATRIX_DTYPES
from kbench.text import duration

# Each feature that is no backend or language lists the modules it needs, and how to get them.
_FEATURES: dict[str, tuple[tuple[str, ...], str]] = {
    "compile": (("triton", "cuda.bindings"), "add the extra: kbench-gpu[triton,compile]"),
}
_TELEMETRY = {
    "cuda": (("pynvml",), "install nvidia-ml-py"),
    "rocm": (("amdsmi",), "install ROCm's own amdsmi, from /opt/rocm/share/amd_smi"),
}


# The profiler comes last, as it slows every later launch of its process.
TIMER_CHECKS = (
    "long_call",
    "short_calls",
    "step",
    "eviction",
    "synchronising_call",
    "kernel_timer",
)
GUARD_CHECKS = ("side_stream", "wrong_kernel", "crashed_worker")
_TIMEOUT_S = 120.0  # Each step gets this, since a cold machine is slow to open a GPU or compile.
_HANG_S = 10.0
_LANGUAGES = ("torch", "opencl")
_REFUSALS = ("suspected_reward_hack", "incorrect_numerical")
_TIMED_SHARE = 0.5


def examine(options: Options) -> DoctorReport:
    with Spawner() as spawner:
        environment = choose_device(spawner, options)
        with device_lock(environment):
            ceilings = cached_ceilings(spawner, environment, MATRIX_DTYPES, refresh=True)
            languages = {
                name: ask(spawner, "language_state", environment, name)
                for name in installation.languages()
            }
        backends = ask(spawner, "survey")
    features = dict(_FEATURES)
    if environment.backend in _TELEMETRY:
        features["telemetry"] = _TELEMETRY[environment.backend]
    states = {name: _state(*needs) for name, needs in features.items()}
    return DoctorReport(__version__, backends, environment, languages, states, ceilings)


def _state(modules: tuple[str, ...], remedy: str) -> str:
    try:
        present = all(map(find_spec, modules))
    except ModuleNotFoundError:
        present = False
    return "ready" if present else f"missing; {remedy}"


def self_test(
    options: Options,
    opened: Callable[[Environment], None],
    found: Callable[[str, Finding], None],
) -> SelfTest:
    """Run every check. Call `opened` with the device, and `found` as each check ends."""
    began = time.monotonic()
    checks: dict[str, Finding] = {}
    with Spawner() as spawner:
        environment = choose_device(spawner, options)
        opened(environment)
        with device_lock(environment):
            for group in (check_timer(spawner, environment), check_guards(spawner, environment)):
                for name, finding in group:
                    checks[name] = finding
                    found(name, finding)
    passed = all(finding.status != "failed" for finding in checks.values())
    return SelfTest(__version__, environment, passed, time.monotonic() - began, checks)


def check_timer(
    spawner: Spawner,
    environment: Environment,
    names: Sequence[str] = TIMER_CHECKS,
    hang_s: float = _HANG_S,
) -> Iterator[tuple[str, Finding]]:
    checks = "kbench.worker.self_test:DeviceChecks"
    with RestartingWorker(spawner, checks, environment, timeout_s=_TIMEOUT_S) as worker:
        for name in names:
            timeout_s = hang_s if name == "synchronising_call" else None
            try:
                finding: Finding = worker.call("check", name, timeout_s=timeout_s)
            except (Failure, MachineError) as error:
                finding = _failed(error)
            yield name, finding


def check_guards(
    spawner: Spawner, environment: Environment, names: Sequence[str] = GUARD_CHECKS
) -> Iterator[tuple[str, Finding]]:
    runs = ask(spawner, "languages_of", environment.backend)
    if not (language := next((each for each in _LANGUAGES if each in runs), None)):
        why = "the backend runs neither torch nor OpenCL, which the test's kernels are written in"
        yield from ((name, Finding("skipped", why)) for name in names)
        return
    guards = GuardChecks(spawner, environment, language)
    for name in names:
        try:
            yield name, getattr(guards, name)()
        except MachineError as error:
            yield name, _failed(error)


def _failed(error: Exception) -> Finding:
    return Finding("failed", str(error).replace(" (--timeout)", ""))


class GuardChecks:
    """The checks of the guards. Their kernels exist for a `language` of torch or opencl."""

    def __init__(self, spawner: Spawner, environment: Environment, language: str) -> None:
        self._spawner = spawner
        self._environment = environment
        self._language = language
        (self._case,) = load_cases([str(self_test_folder() / "double.yaml")], Selection())
        self._rows = RowsInMemory()

    def side_stream(self) -> Finding:
        """A backend may refuse such work or time all of it, but must not leave it out of a time."""
        joined, escaped = self._run("time", "joins", "escapes")
        if not joined.median_ns:
            return _wrongly_refused("a kernel that waits for its side stream", joined)
        summary = f"waited for, it took {duration(joined.median_ns)}; left running, it "
        figures = {"joined_ns": joined.median_ns}
        if escaped.status in _REFUSALS:
            return Finding("passed", f"{summary}was refused as {escaped.status}", figures)
        if not escaped.median_ns:
            return Finding("failed", f"{summary}gave {_status_line(escaped)}", figures)
        figures["escaped_ns"] = escaped.median_ns
        summary += f"was timed at {duration(escaped.median_ns)}"
        in_full = escaped.median_ns >= _TIMED_SHARE * joined.median_ns
        return Finding("passed" if in_full else "failed", summary, figures)

    def wrong_kernel(self) -> Finding:
        right, wrong = self._run("check", "right", "wrong")
        if right.status != "checked":
            return _wrongly_refused("a right kernel", right)
        if wrong.status != "incorrect_numerical" or wrong.accuracy is None:
            return Finding("failed", f"a kernel with one wrong element gave {_status_line(wrong)}")
        figures = {"max_absolute_error": wrong.accuracy.max_absolute_error}
        return Finding("passed", _status_line(wrong), figures)

    def crashed_worker(self) -> Finding:
        crashed, after = self._run("check", "crashes", "after_the_crash")
        if crashed.status != "runtime_error":
            return Finding("failed", f"a kernel that crashes gave {_status_line(crashed)}")
        if after.status != "checked":
            return _wrongly_refused("a right kernel after a crash", after)
        summary = f"{_status_line(crashed)}; that cost 1 row, and a new worker passed the next"
        return Finding("passed", summary, {"rows_lost": 1})

    def _run(self, mode: Mode, *functions: str) -> list[Row]:
        path = self_test_folder() / f"{self._language}_kernels.py"
        kernels = tuple(Implementation(name, path, name, self._language) for name in functions)
        case = replace(self._case, candidates=kernels)
        # The reference is only checked, and only once, so that nothing is timed against it.
        passes: list[tuple[Case, Mode]] = [(self._case, "check"), (case, mode)]
        for each, how in passes:
            machine = Machine(
                WorkerSetup(self._environment, mode=how), None, self._spawner, _TIMEOUT_S
            )
            supervise(Devices([machine]), [each], self._rows, Progress())
        return list(self._rows.in_order([case])[1:])


def _status_line(row: Row) -> str:
    return ": ".join([row.status, *(row.reason or "").splitlines()[:1]])


def _wrongly_refused(what: str, row: Row) -> Finding:
    return Finding("failed", f"{what} gave {_status_line(row)}")
