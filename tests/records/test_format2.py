"""A stored run of format version 2 opens whole. Never regenerate or edit `format2`."""

from pathlib import Path

import pytest

import kbench as api
from kbench.store.bundle import make_bundle
from kbench.store.reader import record, samples_ns
from tests.support import kbench

RUN = Path(__file__).with_name("format2")
COMMIT = "82e9cee2a0b17e9041b1cadeedf4cb751c713a56"


def test_every_row_and_sample_is_there():
    run = api.load(RUN)
    assert run.complete and run.commit == COMMIT
    assert run.ceilings.step_ns == run.environment.device.resolution_ns == 10
    assert [(r.implementation, r.status, r.median_ns, len(samples_ns(r))) for r in run.results] == [
        ("reference", "passed", 58147, 178),
        ("opencl", "passed", 127840, 128),
        ("wrong", "incorrect_numerical", None, 0),
        ("declines", "skipped", None, 0),
    ]


def test_the_same_work_in_format_1_has_its_workload_digest():
    old, new = (api.load(folder).results[0] for folder in (RUN.with_name("format1"), RUN))
    assert old.workload_digest == record(new)["run"]["spec"]["workloadDigest"]


def test_its_export_has_a_recipe():
    implementations = make_bundle([api.load(RUN)]).document["implementations"]
    recipes = [each["manifest"]["spec"]["buildVariants"][0]["install"] for each in implementations]
    assert [(each["kind"], each["commit"]) for each in recipes] == 3 * [("git", COMMIT)]


@pytest.mark.parametrize("command", ["validate", "export", "history", "report"])
def test_every_command_reads_it(command):
    result = kbench(command, RUN)
    assert result.returncode == 0 and result.stdout, result.stderr
