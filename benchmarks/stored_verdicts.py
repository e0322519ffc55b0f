"""How often `compare --runs` and `history` are right about real stored runs."""

import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from benchmarks.figures import Figure
from kbench.analysis.history import DRIFT_THRESHOLD_PERCENT, analyse
from kbench.analysis.stored import RUNS_THRESHOLD_PERCENT, compare_runs
from kbench.model.comparison import ComparedRow
from kbench.model.history import History
from kbench.model.rows import Run
from kbench.store.archive import FolderArchive
from kbench.store.reader import load

_NIGHTS = 10
_SHORT = 5
_SERIES = 20


def figures(unchanged: list[Path], slowed: list[Path], slowed_implementation: str) -> list[Figure]:
    """`slowed[i]` was taken right after `unchanged[i]`, with one implementation doing 25% more."""
    before, after = [load(path) for path in unchanged], [load(path) for path in slowed]
    repeats = [row for pair in pairwise(before) for row in _compared(*pair)]
    edits = [row for pair in zip(before, after, strict=False) for row in _compared(*pair)]
    planted = [row for row in edits if row.implementation == slowed_implementation]
    alike = repeats + [row for row in edits if row.implementation != slowed_implementation]
    called = [row.verdict in ("slower", "faster") for row in alike]
    found = [row.verdict == "slower" for row in planted]
    undecided = [row.verdict == "inconclusive" for row in alike + planted]
    failed = [_history(series).exit_code == 1 for series in _unchanged_series(before)]
    nights = min(len(before), len(after))
    caught = [
        _stays_red(
            before[start : start + 3], after[start + 3 : start + _SHORT], slowed_implementation
        )
        for start in range(nights - _SHORT + 1)
    ]
    shares = [
        ("`--runs` calls an unchanged row changed", called, {"at_most": 2}),
        ("`--runs` finds a kernel made 25% slower", found, {"at_least": 90}),
        ("`--runs` calls a row inconclusive", undecided, {}),
        (
            f"`history` fails an unchanged series of {min(_NIGHTS, len(before))}",
            failed,
            {"at_most": 5},
        ),
        (f"`history` names that kernel's commit in {_SHORT} nights, and stays red", caught, {}),
    ]
    return [
        Figure(f"{what}, of {len(hits)}", 100 * sum(hits) / len(hits), "%", **target)
        for what, hits, target in shares
        if hits
    ]


def _compared(base: Run, head: Run) -> tuple[ComparedRow, ...]:
    labels = Path("base"), Path("head")
    return compare_runs(base, head, labels, RUNS_THRESHOLD_PERCENT, FolderArchive()).results


def _unchanged_series(runs: list[Run]) -> list[list[Run]]:
    """Every stretch of ten runs, both ways. Rotations, which keep neighbours, make up twenty."""
    stretches = [runs[start : start + _NIGHTS] for start in range(max(len(runs) - _NIGHTS, 0) + 1)]
    stretches += [stretch[::-1] for stretch in stretches]
    rotated = [each[cut:] + each[:cut] for each in stretches for cut in range(1, len(each))]
    random.Random(0).shuffle(rotated)
    return stretches + rotated[: max(_SERIES - len(stretches), 0)]


def _commit(night: int) -> str:
    return f"{night:040x}"


def _history(runs: Sequence[Run]) -> History:
    first = datetime(2025, 1, 1, tzinfo=UTC)
    nights = [
        replace(run, started_at=first + timedelta(night), commit=_commit(night))
        for night, run in enumerate(runs)
    ]
    return analyse(nights, Path(), DRIFT_THRESHOLD_PERCENT, archive=FolderArchive())


def _stays_red(before: list[Run], after: list[Run], implementation: str) -> bool:
    """Whether every night from the edit on has a regressed series with a step at the edit."""
    return all(
        any(
            (series.implementation, series.state) == (implementation, "regressed")
            and any(step.after.run.commit == _commit(len(before)) for step in series.steps)
            for series in _history(before + after[:nights]).results
        )
        for nights in range(1, len(after) + 1)
    )
