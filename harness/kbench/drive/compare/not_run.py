"""Marking the rows whose code could not be run, and saying why."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kbench.analysis.verdicts import status_text
from kbench.drive.compare.differences import Differences
from kbench.drive.compare.pairings import Pairing
from kbench.model.comparison import Checkout, ComparedRow
from kbench.model.rows import Row
from kbench.store.git import git, names

_MISSING_MODULE = re.compile(r"(?:No module named|cannot import name) '(?:[\w.]+\.)?(\w+)'")
_MISSING_FILE = re.compile(r"No such file or directory: '([^']+)'|([^\s:]+): cannot open shared")


def with_causes(
    rows: Sequence[ComparedRow],
    pairings: Sequence[Pairing],
    checkouts: tuple[Checkout, Checkout],
    differences: Differences,
) -> list[ComparedRow]:
    planned = {pairing.key: pairing for pairing in pairings}
    ran = {(r.op, r.implementation) for r in rows if r.head and r.head.status != "skipped"}
    absent = [_AbsentFiles(checkout) for checkout in checkouts]
    explained = []
    for row in rows:
        if cause := absent[1].cause(row.head):
            row = _with_remark(row, cause)
        elif row.verdict == "fixed" and row.base and (cause := absent[0].cause(row.base)):
            reason = f"at the base, {status_text(row.base)}"
            row = replace(row, verdict="incomparable", reason=reason, not_run=True)
            row = _with_remark(row, cause)
        elif (
            row.verdict != "broken"
            and (row.op, row.implementation) not in ran
            and _has_new_code(planned[row.key], differences)
        ):
            remark = "Its code changed, and ran in no case here; --impl can leave it out."
            row = _with_remark(replace(row, not_run=True), remark)
        explained.append(row)
    return explained


def _has_new_code(row: Pairing, differences: Differences) -> bool:
    if row.head is None:
        return False
    return not differences.called_alike(row) or any(map(differences.named_by, row.head.paths))


def _with_remark(row: ComparedRow, remark: str) -> ComparedRow:
    """The remark joins the first line, which is all that Markdown shows."""
    first, newline, rest = (row.reason or row.verdict).partition("\n")
    return replace(row, reason=f"{first.rstrip('.')}. {remark}{newline}{rest}")


class _AbsentFiles:
    """Files that the user has, and a side's copy lacks because no revision holds them."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._ignored: list[Path] | None = None

    def cause(self, side: Row | None) -> str | None:
        if side is None or not side.failed or not side.reason:
            return None
        if "NotInRevision:" in side.reason:
            return "That revision's own code was not run."
        if module := _MISSING_MODULE.search(side.reason):
            patterns = [f"{module[1]}{end}" for end in (".py", ".so", ".*.so", "")]
        elif file := _MISSING_FILE.search(side.reason):
            patterns = [re.sub(r"[*?[]", r"[\g<0>]", Path(file[1] or file[2]).name)]
        else:
            return None
        found = (each for pattern in filter(None, patterns) for each in self._matches(pattern))
        return next(
            (f"{each}, so no revision has it; make it with --build." for each in found), None
        )

    def _matches(self, pattern: str) -> Iterator[str]:
        root, original = self._checkout.root, self._checkout.original
        if self._ignored is None:
            options = ("--others", "--ignored", "--exclude-standard", "--directory")
            self._ignored = list(map(Path, names(git(original, "ls-files", "-z", *options))))
        for entry in self._ignored:
            inside = (path.relative_to(original) for path in (original / entry).glob(pattern))
            for path in [entry] if entry.match(pattern) else inside:
                if not (root / path).exists():
                    yield f"Git ignores {path}"
        for package in self._checkout.packages.values():
            for path in package.installed.rglob(pattern):
                inner = path.relative_to(package.installed)
                if not any((copy / inner).exists() for copy in package.copies):
                    yield f"Only the installed copy has {path}"
