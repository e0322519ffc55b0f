"""The rules behind verdicts, on made-up rows and on workers whose times are scripted."""

import contextlib
import itertools
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from kbench.analysis.history import analyse
from kbench.analysis.stored import compare_runs
from kbench.drive.pairs import WorkerPair
from kbench.drive.rounds import PairedCase, run_rounds
from kbench.model.outcome import Outcome
from kbench.model.rows import Row, Run, combine
from kbench.stats.pairs import Interrupted
from kbench.stats.sequential import SequentialTest
from tests.records.samples import COLD, GPU, make_case, passed

WRONG = "incorrect_numerical"


def timed(time_ns, spread=0.01):
    interval = (time_ns * (1 - spread), time_ns * (1 + spread))
    return Row("vec", "fast", "passed", median_ns=time_ns, interval_ns=interval)


def row_of(status):
    return timed(1e4) if status == "passed" else Row("vec", "fast", status)


def night(number, *rows):
    started_at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=number)
    return Run(rows, GPU, COLD, commit=f"{number:040x}", started_at=started_at)


def compared(base, head):
    return compare_runs(base, head, (Path("base"), Path("head")), 10)


def history(*rows):
    return analyse([night(number, row) for number, row in enumerate(rows)], Path(), 10)


@pytest.mark.parametrize(
    ("base", "head", "verdict", "exit_code"),
    [
        ("passed", "passed", "same", 0),
        ("passed", "checked", "incomparable", 3),
        ("passed", "skipped", "broken", 1),
        ("passed", WRONG, "broken", 1),
        ("passed", None, "removed", 3),
        ("checked", "passed", "incomparable", 3),
        ("checked", "skipped", "broken", 1),
        ("checked", WRONG, "broken", 1),
        ("skipped", "passed", "fixed", 0),
        ("skipped", "skipped", "incomparable", 3),
        ("skipped", WRONG, "broken", 1),
        (WRONG, "checked", "fixed", 0),
        (WRONG, "skipped", "incomparable", 3),
        (WRONG, WRONG, "incomparable", 3),
        (None, "passed", "added", 3),
        (None, "skipped", "added", 3),
        (None, WRONG, "broken", 1),
    ],
)
def test_each_pair_of_statuses_has_its_verdict_and_exit_code(base, head, verdict, exit_code):
    found = compared(*(night(0, row_of(status)) if status else night(0) for status in (base, head)))
    assert ([row.verdict for row in found.results], found.exit_code) == ([verdict], exit_code)


@pytest.mark.parametrize("order", [1, -1])
def test_the_latest_of_several_runs_in_a_folder_stands(order):
    head = combine([night(1, timed(1e4)), night(2, timed(2e4))][::order])
    [row] = compared(night(0, timed(1e4)), head).results
    assert (row.verdict, row.speedup) == ("slower", pytest.approx(0.5))


@pytest.mark.parametrize(("spread", "state"), [(0.01, "regressed"), (0.3, "inconclusive")])
def test_a_short_history_is_no_surer_than_its_runs(spread, state):
    [series] = history(timed(1e4, spread), timed(1.2e4, spread)).results
    assert series.state == state


@pytest.mark.parametrize("status", ["skipped", WRONG])
def test_a_series_that_was_right_and_no_longer_runs_is_broken(status):
    found = history(timed(1e4), timed(1e4), row_of(status))
    assert ([series.state for series in found.results], found.exit_code) == (["broken"], 1)


class ScriptedWorker(contextlib.AbstractContextManager):
    """Every sample takes `fate` nanoseconds, unless that is the outcome to fail with."""

    def __init__(self, fate, testbed):
        self.fate = fate
        self.testbed = testbed

    def __exit__(self, *_):
        pass

    def attempt(self, method, *arguments):
        if method == "open":
            self.testbed.opened.append(self.fate)
        if isinstance(self.fate, Outcome):
            return self.fate
        if method == "block":
            return [self.fate] * arguments[0]
        if method == "close":
            outcome = passed(self.fate)
            timing = replace(outcome.timing, resolution_ns=self.testbed.resolution_ns)
            warnings = ("device_shared",) if isinstance(self.fate, Interrupted) else ()
            return replace(outcome, timing=timing, warnings=warnings)
        return None


class ScriptedTestbed:
    """A testbed that is its own machine. Each side has a fate for each round, in a cycle."""

    method = COLD
    cores = None

    def __init__(self, base, head, resolution_ns=1.0):
        self.machine = self
        self.resolution_ns = resolution_ns
        self.fates = itertools.cycle(base), itertools.cycle(head)
        self.opened = []
        self.proven = []

    def after_profiler_failure(self, outcome):
        return None

    def worker(self, side, round_number=None, proven=False):
        self.proven.append(proven)
        return ScriptedWorker(next(self.fates[side]), self)


@pytest.fixture
def paired(tmp_path):
    case = make_case(tmp_path)
    return PairedCase(case, tmp_path, 2 * case.candidates)


def result_of(testbed, paired):
    [(_, result)] = run_rounds(testbed, [paired], SequentialTest(3))
    return result


@pytest.mark.parametrize(("number", "opened"), [(0, [2e4, 1e4]), (1, [1e4, 2e4])])
def test_the_speedup_is_base_over_head_whichever_goes_first(paired, number, opened):
    testbed = ScriptedTestbed([2e4], [1e4])
    with WorkerPair(testbed, number) as pair:
        found = pair.run(paired.case, paired.oracle, paired.sides)
    assert (testbed.opened, found.speedup) == (opened, pytest.approx(2))


@pytest.mark.parametrize(("resolution_ns", "verdict"), [(1, "same"), (1000, "inconclusive")])
def test_equal_readings_of_a_coarse_timer_do_not_prove_equal_times(paired, resolution_ns, verdict):
    result = result_of(ScriptedTestbed([2e3], [2e3], resolution_ns), paired)
    assert (result.verdict, result.rounds) == (verdict, 4)


@pytest.mark.parametrize(("steps", "verdict"), [(1, "inconclusive"), (2, "slower")])
@pytest.mark.parametrize(("base", "step"), [(2000, 500), (30720, 1024)])
def test_one_step_of_the_timer_is_no_change_and_two_are(paired, base, step, steps, verdict):
    testbed = ScriptedTestbed([base], [base + steps * step], step)
    assert result_of(testbed, paired).verdict == verdict


def test_a_failure_in_one_round_is_not_outvoted_by_the_rounds_that_pass(paired):
    result = result_of(ScriptedTestbed([1e4], [1e4, 1e4, Outcome(WRONG, "a race")]), paired)
    assert [outcome.status for outcome in result.outcomes] == ["passed", WRONG]
    assert (result.verdict, result.estimate) == (None, None)


def of_two_functions(testbed, paired):
    other = replace(paired.sides[0], function="other")
    jobs = [paired, replace(paired, sides=(other, other))]
    return dict(run_rounds(testbed, jobs, SequentialTest(3)))


def test_proven_rows_of_one_folder_share_each_later_rounds_workers(paired):
    testbed = ScriptedTestbed([1e4], [1e4])
    assert [result.rounds for result in of_two_functions(testbed, paired).values()] == [4, 4]
    assert testbed.proven == 4 * [False] + 6 * [True]


@pytest.mark.parametrize(
    ("status", "verdict"), [("compile_error", "same"), ("runtime_error", None), (WRONG, None)]
)
def test_in_company_a_row_that_does_not_load_goes_on_alone_but_a_fault_stands(
    paired, status, verdict
):
    testbed = ScriptedTestbed([1e4], [1e4, 1e4, Outcome(status, "a clash"), *[1e4] * 6])
    assert [result.verdict for result in of_two_functions(testbed, paired).values()] == [
        verdict
    ] * 2


@pytest.mark.parametrize(("cores", "verdict"), [(2, "inconclusive"), (1, "faster")])
def test_threads_that_wait_behind_other_processes_give_no_verdict(paired, cores, verdict):
    testbed = ScriptedTestbed([Interrupted(8e6)], [3e5])
    testbed.cores = cores
    result = result_of(testbed, paired)
    assert (result.verdict, result.estimate is None) == (verdict, cores == 2)
