"""What a comparison found is remembered until it is fixed or accepted.

The history cannot do that alone: times from different nights are far noisier than paired ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from kbench.model.comparison import ComparedRow, Comparison
from kbench.store.git import GitError, Repository, git
from kbench.text import at_most, clipped

_SHOWN = 5


class Regression(BaseModel, frozen=True):
    op: str
    case: str
    implementation: str
    speedup: float | None  # A row that broke has none.
    night: str
    good: str  # The comparison was between these two commits.
    bad: str
    suspects: tuple[str, ...]  # Each is a commit between them, with its subject.

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.op, self.case, self.implementation)

    def is_cleared_by(self, comparison: Comparison) -> bool:
        """Whether a new comparison with the good commit shows that the regression is gone."""
        if any(self.key == (r.op, r.case, r.implementation) for r in comparison.left_out):
            return True
        row = next((row for row in comparison.results if row.key == self.key), None)
        if row is None or row.verdict in ("slower", "broken") or row.unjudged:
            return False
        if row.verdict != "inconclusive" or self.speedup is None or _has_the_same_code(row):
            return True
        return bool(row.interval and row.interval[0] > self.speedup and row.interval[1] >= 1)

    def is_accepted_at(self, commit: str, repository: Repository) -> bool:
        def contains(later: str, earlier: str) -> bool:
            try:
                git(repository.root, "merge-base", "--is-ancestor", earlier, later)
            except GitError:
                return False
            return True

        return contains(commit, self.bad) and not contains(self.good, commit)


def found_by(comparison: Comparison, night: str, repository: Repository) -> list[Regression]:
    rows = [row for row in comparison.results if row.verdict in ("slower", "broken")]
    if not rows:
        return []
    good, bad = str(comparison.base.commit), str(comparison.head.commit)
    listing = ("log", "--no-show-signature", "--abbrev=10", "--format=%h (%s)", f"{good}..{bad}")
    suspects = [clipped(line, 100) for line in git(repository.root, *listing, "--").splitlines()]
    suspects += ["uncommitted changes"] if comparison.head.dirty else []
    return [
        Regression(
            op=row.op,
            case=row.case,
            implementation=row.implementation,
            speedup=row.speedup if row.verdict == "slower" else None,
            night=night,
            good=good,
            bad=bad,
            suspects=tuple(at_most(suspects, _SHOWN)) or (bad[:10],),
        )
        for row in rows
    ]


def describe(regressions: Iterable[Regression]) -> Iterator[str]:
    """Yield a sentence for the rows that each night found."""
    groups: dict[tuple[str, str], list[Regression]] = defaultdict(list)
    for each in regressions:
        groups[each.night, each.good].append(each)
    for (night, good), members in groups.items():
        suspects = members[0].suspects
        cause = suspects[0] if len(suspects) == 1 else f"one of {', '.join(suspects)}"
        rows = "; ".join(at_most([_effect(each) for each in members], _SHOWN))
        yield f"A regression came with {cause}. Night {night} found it against {good[:10]}: {rows}."


def _effect(regression: Regression) -> str:
    speedup = regression.speedup
    effect = f"took {1 / speedup - 1:.0%} longer" if speedup else "broke"
    return f"{' '.join(regression.key)} {effect}"


def _has_the_same_code(row: ComparedRow) -> bool:
    base, head = row.base, row.head
    return bool(base and head and (base.sources, base.tunables) == (head.sources, head.tunables))
