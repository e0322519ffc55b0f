"""`kbench doctor --self-test` passes sound backends, and fails each wrong one for its own fault."""

import json

import pytest

from kbench.drive.doctor import GUARD_CHECKS, TIMER_CHECKS, check_guards, check_timer
from kbench.drive.machine import ask
from kbench.drive.process import Spawner
from kbench.worker.self_test import cache
from tests.support import backends, kbench

FAULTS = [
    ("RunsFast", "long_call", "where 3% is allowed"),
    ("WrongUnit", "long_call", "read 50.0"),
    ("NeverHolds", "short_calls", "behind 200 µs of Python"),
    ("HasAFloor", "short_calls", "read 0"),
    ("Coarse", "step", "1.000 ms, which is longer"),
    ("NeverEvicts", "eviction", "eviction adds"),
    ("HoldsUntilReleased", "synchronising_call", "no answer in 3 s while timing a call that sync"),
    ("NeverFires", "synchronising_call", "`fired` never said"),
    ("RecordRunsFast", "kernel_timer", "where 3% is allowed"),
    ("RecordsTheEviction", "kernel_timer", "was recorded as: evict, spin, spin"),
    ("WaitsOutsideTheTimer", "side_stream", "left running, it was timed at"),
    ("CannotSubtract", "wrong_kernel", "one wrong element gave checked"),
    ("WedgedByACrash", "crashed_worker", "busy or unavailable"),
]


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    names = ["Recorded", *(name for name, _, _ in FAULTS)]
    classes = {name: f"tests.selftest.devices:{name}" for name in names}
    for name in ("WaitsOutsideTheTimer", "CannotSubtract"):
        classes[name] = f"tests.selftest.standins:{name}"
    folder = tmp_path_factory.mktemp("plugins")
    return backends(folder, **classes) | {"CRASH_MARK": str(folder / "crash")}


@pytest.fixture(scope="module")
def finding(plugins):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in plugins.items():
            patch.setenv(name, value)
        spawner = Spawner()

    def run(backend, check):
        environment = ask(spawner, "choose", backend, 0)
        if check in GUARD_CHECKS:
            return dict(check_guards(spawner, environment, [check]))[check]
        hangs = {"hang_s": 3} if backend == "HoldsUntilReleased" else {}
        return dict(check_timer(spawner, environment, [check], **hangs))[check]

    with spawner:
        yield run


@pytest.mark.parametrize(("backend", "check", "words"), FAULTS)
def test_a_wrong_backend_fails_the_check_for_its_fault(finding, backend, check, words):
    found = finding(backend, check)
    assert found.status == "failed", found.summary
    assert words in found.summary


@pytest.mark.parametrize(
    "check", ["long_call", "short_calls", "step", "synchronising_call", "kernel_timer"]
)
def test_the_backend_that_those_derive_from_passes(finding, check):
    found = finding("Recorded", check)
    assert found.status == "passed", found.summary


@pytest.mark.parametrize("backend", ["cpu", "opencl", pytest.param(None, marks=pytest.mark.gpu)])
def test_a_shipped_backend_passes_however_busy_the_machine(backend):
    done = kbench("doctor", "--self-test", *(["--backend", backend] if backend else []), "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert found["passed"] and found["environment"]["device"]["is_cpu"] is bool(backend)
    assert tuple(found["checks"]) == TIMER_CHECKS + GUARD_CHECKS
    assert {found["checks"][name]["status"] for name in GUARD_CHECKS} == {"passed"}
    assert all(each["figures"] or each["status"] == "skipped" for each in found["checks"].values())


def test_a_failure_is_exit_1_and_the_other_checks_still_run(plugins):
    done = kbench("doctor", "--self-test", "--backend", "NeverFires", env=plugins)
    assert done.returncode == 1, done.stderr
    text = " ".join(done.stdout.split())
    for words in ("FAILED synchronising call", "passed crashed worker", "Do not trust"):
        assert words in text


def test_a_check_that_cannot_apply_says_why(finding):
    found = finding("cpu", "synchronising_call")
    assert (found.status, "synchronous" in found.summary) == ("skipped", True)


@pytest.mark.parametrize(("evicted_ns", "status"), [(320e3, "passed"), (215e3, "failed")])
def test_eviction_is_judged_on_a_size_that_stays_in_the_cache(evicted_ns, status):
    def reader(what, warm, evicted, swept):
        return cache._Reader(what, None, None, [warm] * 5, [evicted] * 5, [swept] * 5)

    tiny = reader("tiny", 0, 0, 0)
    sizes = [reader("4 MiB", 210e3, evicted_ns, 350e3), reader("16 MiB", 1.25e6, 1.28e6, 1.5e6)]
    found = cache._finding(cache._clearest(sizes, tiny), tiny)
    assert (found.status, "4 MiB" in found.summary) == (status, True)
