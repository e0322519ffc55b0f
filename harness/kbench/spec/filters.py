"""--op, --preset, --case and --impl. A value that matches nothing is an error."""

import fnmatch
import re
from collections.abc import Collection, Sequence
from typing import TypeVar

from kbench.model.case import REFERENCE, Case
from kbench.spec.casefile import CaseFile
from kbench.spec.nodes import Node, Problems, closest, listing, quote
from kbench.spec.sweep import SweepPoint

_Named = TypeVar("_Named", bound=SweepPoint | Case)


def by_op(files: list[CaseFile], op: str | None, problems: Problems) -> list[CaseFile]:
    if op is None or not files:
        return files
    require("--op", [op], [file.op for file in files], "ops in these files", problems)
    return [file for file in files if file.op == op]


def by_preset(
    points: list[SweepPoint], presets: Sequence[str], problems: Problems
) -> list[SweepPoint]:
    if not presets:
        return points
    known = dict.fromkeys(point.template.preset for point in points)
    require("--preset", presets, [name for name in known if name], "presets", problems)
    return [point for point in points if point.template.preset in presets]


def by_name(points: list[_Named], patterns: Sequence[str], problems: Problems) -> list[_Named]:
    if not patterns:
        return points
    named: dict[str, list[int]] = {}
    for index, point in enumerate(points):
        for name in (point.group, point.name):
            named.setdefault(name, []).append(index)
    chosen: set[int] = set()
    for pattern in patterns:
        names = [pattern] if pattern in named else _glob(pattern, named)
        if not names:
            known = [*(point.group for point in points), *named]
            require("--case", [pattern], known, "cases", problems)
        chosen.update(index for name in names for index in named[name])
    return [points[index] for index in sorted(chosen)]


def _glob(pattern: str, names: Collection[str]) -> list[str]:
    """Brackets are first taken as text, since the names of a sweep's points hold them."""
    for spelling in (pattern.replace("[", "[[]"), pattern):
        matcher = re.compile(fnmatch.translate(spelling))
        matches = [name for name in names if matcher.match(name)]
        if matches or "=" in pattern:
            break
    return matches


def check_impls(points: list[SweepPoint], impls: Sequence[str], problems: Problems) -> None:
    files = {id(point.template.file): point.template.file for point in points}
    known = [candidate.name for file in files.values() for candidate in file.candidates]
    require("--impl", impls, [REFERENCE, *known], "implementations", problems)


def wanted_impls(file: CaseFile, impls: Sequence[str]) -> Collection[str]:
    """A `--candidate` stays unless `--impl` chooses among those."""
    return impls if file.added.intersection(impls) else file.added.union(impls)


def require(
    option: str, wanted: Sequence[str], known: Sequence[str], what: str, problems: Problems
) -> None:
    for name in wanted:
        if name not in known:
            match = closest(name, known)
            guess = f"did you mean {quote(match)}? " if match else ""
            message = f"nothing matches {quote(name)}; {guess}{what}: {listing(known)}"
            problems.add(Node(None, option), message)
