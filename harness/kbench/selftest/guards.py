"""The checks of the guards. Each runs kernels whose verdicts are known, as `kbench run` would."""

from dataclasses import replace

from kbench.bundled import self_test_folder
from kbench.environment import Environment
from kbench.records.rows import Row
from kbench.report.text import duration
from kbench.runner.machine import Machine
from kbench.runner.process import Spawner
from kbench.runner.progress import Progress
from kbench.runner.running import InMemory
from kbench.runner.setup import Mode, Setup
from kbench.runner.supervisor import Supervisor
from kbench.selftest.result import Finding
from kbench.spec.load import load_cases
from kbench.spec.model import Case, Implementation, Selection

_REFUSALS = ("suspected_reward_hack", "incorrect_numerical")
_TIMED_SHARE = 0.5


class Guards:
    """`language` is torch or opencl: the self-test has kernels in those."""

    def __init__(
        self, spawner: Spawner, environment: Environment, language: str, timeout_s: float
    ) -> None:
        self._spawner = spawner
        self._environment = environment
        self._language = language
        self._timeout_s = timeout_s
        (self._case,) = load_cases([str(self_test_folder() / "double.yaml")], Selection())
        self._rows = InMemory()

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
            return Finding("failed", f"{summary}gave {_verdict(escaped)}", figures)
        figures["escaped_ns"] = escaped.median_ns
        summary += f"was timed at {duration(escaped.median_ns)}"
        in_full = escaped.median_ns >= _TIMED_SHARE * joined.median_ns
        return Finding("passed" if in_full else "failed", summary, figures)

    def wrong_kernel(self) -> Finding:
        right, wrong = self._run("check", "right", "wrong")
        if right.status != "checked":
            return _wrongly_refused("a right kernel", right)
        if wrong.status != "incorrect_numerical" or wrong.accuracy is None:
            return Finding("failed", f"a kernel with one wrong element gave {_verdict(wrong)}")
        figures = {"max_absolute_error": wrong.accuracy.max_absolute_error}
        return Finding("passed", _verdict(wrong), figures)

    def crashed_worker(self) -> Finding:
        crashed, after = self._run("check", "crashes", "after_the_crash")
        if crashed.status != "runtime_error":
            return Finding("failed", f"a kernel that crashes gave {_verdict(crashed)}")
        if after.status != "checked":
            return _wrongly_refused("a right kernel after a crash", after)
        summary = f"{_verdict(crashed)}; that cost 1 row, and a new worker passed the next"
        return Finding("passed", summary, {"rows_lost": 1})

    def _run(self, mode: Mode, *functions: str) -> list[Row]:
        path = self_test_folder() / f"{self._language}_kernels.py"
        kernels = tuple(Implementation(name, path, name, self._language) for name in functions)
        case = replace(self._case, candidates=kernels)
        # The reference is only checked, and only once, so that nothing is timed against it.
        passes: list[tuple[Case, Mode]] = [(self._case, "check"), (case, mode)]
        for each, how in passes:
            machine = Machine(Setup(self._environment, mode=how), None)
            supervisor = Supervisor(self._spawner, machine, self._timeout_s, lambda *_: "")
            supervisor.run([each], self._rows, Progress())
        return list(self._rows.in_order([case])[1:])


def _verdict(row: Row) -> str:
    return ": ".join([row.status, *(row.reason or "").splitlines()[:1]])


def _wrongly_refused(what: str, row: Row) -> Finding:
    return Finding("failed", f"{what} gave {_verdict(row)}")
