"""Which row is charged with what. The workers are fakes, since each real one takes seconds."""

from types import SimpleNamespace

import pytest

from kbench import MachineError
from kbench.drive.progress import Progress
from kbench.drive.run.sanitize import runner
from kbench.drive.run.sanitize.compute_sanitizer import ComputeSanitizer
from kbench.model.outcome import Outcome

STRAY = "Invalid __global__ read of size 4 bytes\n    at twice+0x70 in k.cu:7\n"
CLEAN = "ERROR SUMMARY: 0 errors\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`log_of` gives what the tool writes at exit, from the names of the cases that were run."""
    log, started = tmp_path / "log", []

    def run(log_of, failures=None):
        class Worker:
            alive = True

            def __init__(self, *_, **__):
                self.cases = []
                started.append(self.cases)

            def call(self, method):
                return False

            def attempt(self, method, case=None, *_):
                if case is None:
                    return False
                self.cases.append(case.name)
                self.alive = case.name not in (failures or {})
                return Outcome("checked") if self.alive else failures[case.name]

            def __enter__(self):
                return self

            def __exit__(self, *_):
                log.write_text("".join(f"========= {n}\n" for n in log_of(self.cases).splitlines()))

        monkeypatch.setattr(runner, "RestartingWorker", Worker)
        monkeypatch.setattr(ComputeSanitizer, "find", lambda _: "compute-sanitizer")
        machine = SimpleNamespace(spawner=None, environment=None, timeout_s=1)
        named = [SimpleNamespace(name=name) for name in "abc"]
        jobs = [runner.Job(each, each, tmp_path, ()) for each in named]
        found = runner.Runner(machine, ComputeSanitizer(), "cupy", {}, log, Progress()).run(jobs)
        return list(found.values())

    run.started = started
    return run


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_clean_rows_share_one_process_for_each_tool(run):
    assert statuses(run(lambda _: CLEAN)) == ["checked"] * 3
    assert run.started == [["a", "b", "c"]] * 2


def test_a_report_that_comes_only_at_exit_is_charged_to_its_own_row(run):
    found = run(lambda cases: STRAY if "b" in cases else CLEAN)
    assert statuses(found) == ["checked", "policy_violation", "checked"]
    assert run.started[-1] == ["a", "c"], "the others still go through the second tool"


def test_a_fault_that_no_case_shows_alone_fails_them_all(run):
    found = run(lambda cases: STRAY if len(cases) > 1 else CLEAN)
    assert statuses(found) == ["policy_violation"] * 3
    assert "in one process" in found[0].reason


def test_a_launch_that_the_tool_did_not_track_is_no_pass(run):
    untracked = "Internal Sanitizer Error: it didn't track the launch\n"
    found = run(lambda cases: untracked * ("c" in cases) + CLEAN)
    assert statuses(found) == ["checked", "checked", "runtime_error"]
    assert found[2].reason.startswith("compute-sanitizer with memcheck could not check it: Inter")


def test_a_crash_or_a_timeout_under_the_tool_is_no_pass(run):
    failures = {"a": Outcome("runtime_error", "it crashed"), "b": Outcome("timeout", "no answer")}
    found = run(lambda _: CLEAN, failures)
    assert statuses(found) == ["runtime_error", "timeout", "checked"]
    assert "--set" in found[1].reason


@pytest.mark.parametrize("log", ["", f"Error: Device not supported.\n{CLEAN}"])
def test_a_tool_that_fails_with_no_kernel_is_the_machines_fault(run, log):
    with pytest.raises(MachineError, match="cannot run a worker under compute-sanitizer"):
        run(lambda _: log)
