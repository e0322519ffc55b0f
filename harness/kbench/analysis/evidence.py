"""How far a stored row's figures can be trusted, and whom a change between two rows is due to."""

import math
from dataclasses import dataclass

from kbench.model.archive import Archive
from kbench.model.rows import Row, Run
from kbench.stats.between_runs import block_error, interval_error

REFERENCE = "reference"
_ALIKE = 0.01  # Two rows that the machine moves alike have a speedup with no larger error.
_MOST_WIDENING = 5.0
# A control that moved this far was disturbed, and not as its neighbour was.
WILD = math.log(2)


@dataclass(frozen=True)
class Noise:
    """What moves between runs and shows in no run's interval, as standard errors of one run."""

    machine: float  # All of a run's times share this.
    time: float  # One time has this besides.
    ratio: float  # A speedup has this.
    erratic: bool  # One row can be far off for a whole run, with nothing changed.
    plateau: float  # The machine's log speed can stay this far off for many runs.


_CPU = Noise(machine=0.10, time=0.08, ratio=0.015, erratic=True, plateau=WILD)
_ACCELERATOR = Noise(machine=0.01, time=0.005, ratio=0.005, erratic=False, plateau=0)


def assumed_noise(run: Run) -> Noise:
    """The noise to assume until the runs show their own."""
    return _CPU if run.environment.device.is_cpu else _ACCELERATOR


def is_disturbed(row: Row) -> bool:
    """Whether other work on the device makes the row's time poor evidence."""
    return "device_shared" in row.warnings or "disturbed" in row.warnings


def same_code(old: Row, new: Row, archive: Archive) -> bool:
    """Code that has no digest is not known to be the same."""
    if not (digest := new.implementation_digest):
        return False
    return digest == old.implementation_digest or archive.code(old) == archive.code(new)


def stored_time_error(row: Row) -> float:
    return interval_error(row.time_ns, row.interval_ns) if row.time_ns and row.interval_ns else 0


def time_error(row: Row, archive: Archive) -> float:
    """The standard error of a row's log time. That of a row without visits needs its samples."""
    if "visits" in row.labels:
        return stored_time_error(row)
    return max(stored_time_error(row), block_error(archive.samples_ns(row), row.statistic) or 0)


@dataclass(frozen=True, slots=True)
class Ratio:
    """The logarithm of one row's time over another's, from samples that were taken in turns."""

    log: float
    error: float


def baseline_of(row: Row) -> str:
    return row.labels.get("baseline", REFERENCE)


def ratio_between(row: Row, other: Row) -> Ratio | None:
    """Relate two rows of one case and run, by way of their speedups."""
    if baseline_of(row) == other.implementation:
        return _to_baseline(row)
    if (theirs := _to_baseline(other)) is None:
        return None
    if baseline_of(other) == row.implementation:
        return Ratio(-theirs.log, theirs.error)
    if baseline_of(row) == baseline_of(other) and (ours := _to_baseline(row)):
        return Ratio(ours.log - theirs.log, math.hypot(ours.error, theirs.error))
    return None


def partners_time(row: Row, own: float, ratio: float, partner: Row, theirs: float) -> float:
    """The partner's log time, or its change. A baseline's comes from its turns with this row."""
    return own - ratio if baseline_of(row) == partner.implementation else theirs


def _to_baseline(row: Row) -> Ratio | None:
    speedup = row.speedup
    if not (speedup and 0 < speedup < math.inf and row.speedup_interval):
        return None
    error = interval_error(speedup, row.speedup_interval)
    # A row with visits keeps its speedup on a shared device only if it can be trusted.
    if "visits" not in row.labels:
        if is_disturbed(row):
            return None
        # The baseline's samples were not kept, so this interval cannot be taken again in blocks.
        # A wide one shows rows that the machine moves apart, and it does so more between runs.
        error *= min(1 + error / _ALIKE, _MOST_WIDENING)
    return Ratio(-math.log(speedup), error)


def times_blame(change: float, own_move: float, others_move: float) -> bool:
    """Whether two rows' times show that a change of their ratio was the first one's doing."""
    return own_move / change > 2 / 3 and abs(others_move / change) < 1 / 3


def percent(change: float) -> float:
    return 100 * math.expm1(change)


def more_or_less(change_percent: float) -> str:
    return f"{abs(change_percent):.0f}% {'more' if change_percent > 0 else 'less'} time"
