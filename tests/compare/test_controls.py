"""A change in the code against a change in the machine, on made-up runs."""

import json
import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from scipy import stats

from kbench.analysis.history import analyse
from kbench.analysis.stored import compare_runs
from kbench.model.archive import ROWS_ONLY, Archive
from kbench.model.rows import Row, Run
from kbench.report.history import history_sheet
from kbench.stats.between_runs import block_error, speedup_of
from tests.records.samples import COLD, CPU, GPU

UNDECIDED = "inconclusive inconclusive inconclusive"
SHARED = {"warnings": ("device_shared",)}
OLD_SHARED = {**SHARED, "labels": {}}
NAMES = ("reference", "mine", "other")
BOTH = pytest.mark.parametrize("device", [CPU, GPU], ids=["cpu", "gpu"])


def night(number, device=CPU, machine=1.0, slow=(), edited=(), upgraded=False, **fields):
    """Three cases of three rows. `slow` maps implementations to factors on their times."""
    factors, chance, rows = dict(slow), random.Random(number), []
    for case in "abc":
        for name in NAMES:
            time_ns = 1e5 * machine * factors.get(name, 1) * chance.gauss(1, 0.003)
            speedup = factors.get("reference", 1) / factors.get(name, 1) * chance.gauss(1, 0.003)
            row = Row(
                case,
                name,
                "passed",
                median_ns=time_ns,
                interval_ns=(0.99 * time_ns, 1.01 * time_ns),
                implementation_digest=f"{name} {name in edited}",
                **{"labels": {"visits": "8"}, **fields},
            )
            ratio = {"speedup": speedup, "speedup_interval": (0.99 * speedup, 1.01 * speedup)}
            rows.append(row if name == "reference" else replace(row, **ratio))
    started_at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=number)
    device = replace(device, torch="2.14.0") if upgraded else device
    return Run(tuple(rows), device, COLD, commit=f"{number:010}" * 4, started_at=started_at)


def compared(base, head, archive=ROWS_ONLY):
    return compare_runs(base, head, (Path("base"), Path("head")), 10, archive)


def followed(*nights, device=CPU, baseline=None):
    runs = [night(number, device, **each) for number, each in enumerate(nights)]
    return analyse(runs, Path(), 10, baseline)


def words(result):
    """The verdict or state of the reference, `mine` and `other`, if all cases agree."""
    found = {
        (NAMES.index(row.implementation), getattr(row, "verdict", None) or row.state)
        for row in result.results
    }
    return " ".join(word for _, word in sorted(found))


MINE = {"slow": {"mine": 1.2}, "edited": ["mine"]}


@pytest.mark.parametrize(
    ("device", "head", "verdicts"),
    [
        (CPU, {"machine": 1.3}, "same same same"),
        (CPU, {"machine": 0.75, **MINE}, "same slower same"),
        (CPU, {"machine": 1.3, "edited": ["mine"]}, "same same same"),
        (CPU, {"slow": {"reference": 0.7}, "edited": ["reference"]}, "faster same same"),
        (CPU, {"slow": {"reference": 0.7}, "upgraded": True}, "faster inconclusive inconclusive"),
        (
            CPU,
            {"slow": {"mine": 1.3, "other": 1.3}, "upgraded": True},
            "inconclusive slower slower",
        ),
        (CPU, {"machine": 1.2, "upgraded": True}, UNDECIDED),
        (CPU, {"machine": 1.2, "edited": NAMES}, UNDECIDED),
        (CPU, {"slow": {"mine": 1.3}, "edited": NAMES}, "inconclusive slower inconclusive"),
        (CPU, MINE | OLD_SHARED, UNDECIDED),
        (CPU, MINE | SHARED, "same slower same"),
        (GPU, {"slow": {"mine": 1.2, "other": 1.4}, **SHARED}, UNDECIDED),
        (GPU, {"machine": 1.2, "upgraded": True}, "slower slower slower"),
        (GPU, {"machine": 1.2, "edited": NAMES}, "slower slower slower"),
        (GPU, {"machine": 1.2}, UNDECIDED),
        (GPU, {"slow": {"mine": 1.2}}, "same slower same"),
    ],
)
def test_two_runs_are_judged_by_their_unchanged_rows(device, head, verdicts):
    found = compared(night(0, device), night(1, device, **head))
    assert words(found) == verdicts
    said = [note for note in found.to_json()["notes"] if "Everything moved together" in note]
    most_moved = "machine" in head or len(head.get("slow", ())) > 1
    assert bool(said) == (most_moved and "warnings" not in head)


def test_a_control_that_was_far_off_convicts_nobody():
    found = compared(night(0), night(1, slow={"reference": 40}, edited=["mine", "other"]))
    assert words(found) == UNDECIDED


def test_speedups_against_different_baselines_are_not_mixed():
    head = night(1, edited=["mine"], labels={"visits": "8", "baseline": "absent"})
    halved = (replace(row, speedup=0.5, speedup_interval=(0.49, 0.51)) for row in head.results)
    assert words(compared(night(0), replace(head, results=tuple(halved)))) == "same same same"


class Drifting(Archive):
    def __init__(self):
        self.reads = 0

    def samples_ns(self, row):
        self.reads += 1
        return [row.median_ns * factor for factor in (0.8, 1, 1.2) for _ in range(10)]


@pytest.mark.parametrize(("labels", "changed"), [({}, False), ({"visits": "8"}, True)])
def test_only_a_row_without_visits_takes_its_error_from_its_samples(labels, changed):
    runs = [
        replace(run, results=run.results[:1])
        for run in (night(0, GPU, labels=labels), night(1, GPU, 1.2, edited=NAMES, labels=labels))
    ]
    assert words(compared(*runs, Drifting())) == ("slower" if changed else "inconclusive")
    history = analyse(runs, Path(), 10, archive=Drifting())
    assert words(history) == ("regressed" if changed else "inconclusive")


def test_a_steady_history_reads_no_samples():
    archive = Drifting()
    history = analyse([night(n, GPU, labels={}) for n in range(8)], Path(), 10, archive=archive)
    assert (words(history), archive.reads) == ("steady steady steady", 0)


def test_blocks_give_a_t_interval():
    half_width = stats.t.isf(0.025, 2) * stats.sem([90, 100, 110]) / 100
    assert 1.96 * block_error([90, 90, 100, 100, 110, 110], "median") == pytest.approx(
        half_width, rel=1e-3
    )


@pytest.mark.parametrize("rows", [1, 100])
def test_stored_rows_share_the_chance_of_a_false_alarm(rows):
    reach = 0.02 * stats.norm.isf(0.025 / rows)
    assert speedup_of(0, 0.02, rows).interval == pytest.approx((math.exp(-reach), math.exp(reach)))


WANDERING = [{"machine": factor} for factor in (1, 1.2, 0.9, 1.15, 0.85, 1.1, 1.2, 0.95, 1.25, 1.3)]


def test_a_wandering_machine_is_named_and_fails_nothing():
    history = followed(*WANDERING)
    assert (words(history), history.exit_code) == ("steady steady steady", 0)
    [shift] = json.loads(json.dumps(history.to_json()))["shifts"]
    assert (shift["change_percent"], shift["runs"]) == (pytest.approx(30, abs=1), 2)
    assert "Everything moved together" in history_sheet(history).notes[0]


@pytest.mark.parametrize("length", [4, 5, 10])
def test_a_regression_on_that_machine_names_its_commit_and_stays(length):
    nights = WANDERING[:3] + [each | MINE for each in WANDERING[3:length]]
    history = followed(*nights)
    assert (words(history), history.exit_code) == ("steady regressed steady", 1)
    worst = history.results[0]
    assert [step.after.name for step in worst.steps] == [f"{3:010}"]
    assert worst.own_drift_percent == pytest.approx(20, abs=1)
    assert followed(*nights, baseline=f"{3:010}").exit_code == 0


@pytest.mark.parametrize(
    "later",
    [
        {"upgraded": True},
        {"slow": {"mine": 1.2, "reference": 1.2}, "edited": ["mine", "reference"]},
    ],
    ids=["an upgrade", "a slower reference"],
)
def test_a_later_change_does_not_hide_a_regression(later):
    history = followed({}, {}, MINE, MINE, *[MINE | later] * 3)
    assert words(history).split()[1] == "regressed"


@BOTH
@pytest.mark.parametrize("cause", [{"edited": ["reference"]}, {"upgraded": True}])
def test_a_faster_reference_regresses_no_candidate(device, cause):
    history = followed({}, {}, {}, *[{"slow": {"reference": 0.7}, **cause}] * 2, device=device)
    assert (words(history).split()[0], history.exit_code) == ("improved", 0)


@BOTH
def test_an_upgrade_that_slows_some_rows_is_red_at_once(device):
    history = followed({}, {}, {}, {"slow": {"mine": 1.25}, "upgraded": True}, device=device)
    assert words(history).split()[1] == "regressed" and words(history).count("regressed") == 1
    assert history.results[0].steps[0].changes == ("torch 2.13.0 -> 2.14.0",)


@pytest.mark.parametrize(
    ("device", "latest", "state"),
    [
        (GPU, [{"machine": 1.2}], "inconclusive"),
        (GPU, [{"machine": 1.2}] * 3, "regressed"),
        (GPU, [{"machine": 1.2, "upgraded": True}], "regressed"),
        (CPU, [{"machine": 2.1}] * 2, "inconclusive"),
        (CPU, [{"machine": 2.1}] * 3, "regressed"),
        (CPU, [{"machine": 1.7, "upgraded": True}] * 3, "regressed"),
    ],
)
def test_a_common_shift_is_red_once_it_lasts_or_with_new_software(device, latest, state):
    history = followed(*[{}] * 6, *latest, device=device)
    assert words(history) == " ".join([state] * 3)
    [shift] = history.shifts
    assert (shift.runs, shift.since) == (len(latest), f"{6:010}")


@pytest.mark.parametrize("edit", [{}, {"edited": ["mine"]}], ids=["unchanged", "edited"])
def test_a_cpu_that_stays_slow_by_itself_is_named_and_fails_nothing(edit):
    history = followed(*[{}] * 4, *[{"machine": 1.7, **edit}] * 6)
    assert (words(history), history.exit_code) == (UNDECIDED, 0)
    assert "70% more time" in history.notes[0] and "by itself" in history.notes[0]


@pytest.mark.parametrize(
    ("change", "states"),
    [
        ({"machine": 1.7, **MINE}, "inconclusive regressed inconclusive"),
        ({"slow": {"mine": 1.7}}, "steady regressed steady"),
        ({"machine": 1.7, "edited": NAMES}, "regressed regressed regressed"),
    ],
    ids=["beside it", "one unchanged row", "every row edited"],
)
def test_a_slow_cpu_is_no_excuse_for_a_regression(change, states):
    assert words(followed(*[{}] * 4, *[change] * 6)) == states


@BOTH
def test_a_shared_device_neither_raises_nor_clears_a_regression(device):
    busy = followed({}, {}, {}, {"machine": 40, **OLD_SHARED}, device=device)
    assert (words(busy), busy.exit_code) == (UNDECIDED, 0)
    assert followed({}, {}, MINE, OLD_SHARED, device=device).exit_code == 1


@BOTH
@pytest.mark.parametrize("first", [{}, SHARED], ids=["lately", "always"])
def test_speedups_from_visits_count_on_a_shared_device(device, first):
    history = followed(first, first, SHARED | {"machine": 1.5}, SHARED | MINE, device=device)
    assert (words(history), history.shifts) == ("steady regressed steady", ())
