from dataclasses import replace

import pytest

from kbench.model.options import Selection
from kbench.model.outcome import Ceilings, KernelReport, Outcome, Timing
from kbench.model.protocols import PROTOCOLS
from kbench.spec.load import load_cases
from kbench.stats.roofline import with_roofline
from tests.support import ROOT
from tests.timing.simulator import Simulator

(CASE,) = load_cases([str(ROOT / "tests/zoo/zoo.yaml")], Selection())
READ = sum(tensor.nbytes for tensor in CASE.inputs)
CEILINGS = Ceilings(0, {"copy": 1e9, "fill": 1e9, "read": 1e9}, {"float32": 1e9}, launch_ns=1e3)


def placed(time_ns, *, flops=None, protocol="cold", ceilings=CEILINGS, **facts):
    timing = Timing((time_ns,), time_ns, time_ns, (time_ns, time_ns), "max_time", 0)
    outcome = Outcome("passed", timing=timing, bytes_per_call=2 * READ, **facts)
    method = PROTOCOLS[protocol].method(Simulator().info)
    return with_roofline(
        outcome, replace(CASE, flops_per_call=flops), ceilings, method, cache_bytes=0
    )


@pytest.mark.parametrize(
    ("options", "bound", "fraction"),
    [
        ({}, "memory", 0.25),
        ({"flops": 4 * READ}, "arithmetic", 0.5),
        ({"ceilings": replace(CEILINGS, launch_ns=7 * READ)}, "launch", 0.25),
    ],
)
def test_a_row_is_placed_under_its_nearest_ceiling(options, bound, fraction):
    outcome = placed(8 * READ, **options)
    assert (outcome.roofline.bound, outcome.roofline.fraction) == (bound, pytest.approx(fraction))
    assert not outcome.warnings


def test_only_a_cold_time_clearly_above_the_ceiling_is_flagged():
    assert placed(READ).warnings == ("above_roofline",)
    assert not placed(1.9 * READ).warnings
    assert not placed(READ, protocol="hot").warnings


@pytest.mark.parametrize(
    ("time_ns", "facts", "fraction"),
    [
        (200 * READ, {}, 0.5),
        (200 * READ, {"labels": {"tf32_matmul": "true"}}, 0.05),
        (200 * READ, {"kernels": (KernelReport("dot", "", "", mix={"matrix": 8}),)}, 0.05),
        (20 * READ, {}, 0.5),
    ],
)
def test_a_float32_row_on_the_matrix_units_is_held_to_the_tf32_ceiling(time_ns, facts, fraction):
    ceilings = replace(CEILINGS, flops_per_s={"float32": 1e9, "tf32": 1e10})
    outcome = placed(time_ns, flops=100 * READ, ceilings=ceilings, **facts)
    assert outcome.roofline.fraction == pytest.approx(fraction)
    assert not outcome.warnings
