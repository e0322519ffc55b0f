"""Which files differ between the two copies, and whether some code depends on one of them."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePath

from kbench.drive.compare.pairings import Pairing, portable
from kbench.drive.compare.trees import file_digests
from kbench.model.comparison import Checkout, Footprint

_C_LIKE = (".c", ".cc", ".cl", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hip", ".hpp", ".inc", ".inl")
_PROSE = (".md", ".rst")
_INCLUDE = re.compile(rb"""#\s*include\s*\\?["<]([^">\\\n]+)""")


class Differences:
    """The copies are read on first use, since most comparisons never ask."""

    def __init__(self, base: Checkout, head: Checkout, case_files: Iterable[Path]) -> None:
        self._sides = base, head
        self._case_files = {head.name_of(file) for file in case_files}

    @cached_property
    def names(self) -> set[str]:
        """The relative paths of the files that were edited, added or removed."""
        old, new = self._digests
        return {name for name in {*old, *new} if old.get(name) != new.get(name)}

    @property
    def any_removed(self) -> bool:
        return not self.names <= self._digests[1].keys()

    def called_alike(self, row: Pairing) -> bool:
        """Whether both sides name the same function, with the same tunables."""
        base, head = self._sides
        return bool(row.base and row.head and portable(row.base, base) == portable(row.head, head))

    def reached_by(self, footprint: Footprint, side: Checkout) -> bool:
        """Whether code that ran used a file that differs, or may have used one unseen."""
        if self._a_link_differs:
            return True
        if footprint.ran_a_program and any(not name.endswith(_PROSE) for name in self.names):
            return True
        private = side.root.parents[len(side.original.parts) - 2]
        for path in (path for path in footprint.files if path.is_relative_to(private)):
            # A file beside the copy was made by that side's build.
            if not path.is_relative_to(side.root) or side.name_of(path) in self.names:
                return True
            content = _content(path)
            if _includes(content) & self._native or _mentions(content, self._data):
                return True
        return False

    def named_by(self, file: Path) -> bool:
        """Whether HEAD's file differs, or imports or names one that does. This runs no code."""
        head = self._sides[1]
        if not file.is_relative_to(head.root):
            return False
        pending, seen = [head.name_of(file)], set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            content = _content(head.root / name)
            if name in self.names or _mentions(content, self._native | self._data):
                return True
            if any(PurePath(native).stem == PurePath(name).stem for native in self._native):
                return True
            pending += self._imported(PurePath(name), content)
        return False

    @cached_property
    def _digests(self) -> list[dict[str, str]]:
        return [file_digests(side.root) for side in self._sides]

    @cached_property
    def _a_link_differs(self) -> bool:
        return any((side.root / name).is_symlink() for name in self.names for side in self._sides)

    @cached_property
    def _native(self) -> set[str]:
        """The file names of what a compiler would find changed, includers of changed files too."""
        changed = {PurePath(name).name for name in self.names if name.endswith(_C_LIKE)}
        reach = changed | self._data
        includes = [
            (PurePath(name).name, _includes(_content(self._sides[1].root / name)))
            for name in self._digests[1]
            if reach and name.endswith(_C_LIKE)
        ]
        while more := {name for name, included in includes if included & reach} - reach:
            changed |= more
            reach |= more
        return changed

    @cached_property
    def _data(self) -> set[str]:
        """The file names of other changed files, which native code may open unseen."""
        names = self.names - self._case_files
        return {PurePath(n).name for n in names if not n.endswith((".py", *_C_LIKE, *_PROSE))}

    @cached_property
    def _import_roots(self) -> set[PurePath]:
        packages = {PurePath(n).parent for n in self._digests[1] if n.endswith("/__init__.py")}
        head = self._sides[1]
        copies = (copy for package in head.packages.values() for copy in package.copies)
        installed = (copy.parent.relative_to(head.root) for copy in copies)
        return {PurePath("src"), *installed, *({each.parent for each in packages} - packages)}

    def _imported(self, file: PurePath, content: bytes) -> Iterator[str]:
        for level, module in _imports(content):
            roots = (
                file.parents[level - 1 : level] if level else {*file.parents, *self._import_roots}
            )
            for root in roots:
                path = root.joinpath(*module.split("."))
                packages = (str(folder / "__init__.py") for folder in (path, *path.parents))
                names = (f"{path}.py", *packages)
                known = [name for name in names if name in self._digests[1] or name in self.names]
                if {*names[:2]} & {*known}:
                    yield from known


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _includes(content: bytes) -> set[str]:
    return {PurePath(os.fsdecode(name)).name for name in _INCLUDE.findall(content)}


def _mentions(content: bytes, file_names: set[str]) -> bool:
    """Whether a string in the content ends in one of these names."""
    return any(
        re.search(rb"(?<![\w.-])%b[\"'\0>\\]" % re.escape(name), content)
        for name in map(os.fsencode, file_names)
        if name in content
    )


def _imports(content: bytes) -> Iterator[tuple[int, str]]:
    """Yield each import's count of leading dots, and a module that it may mean."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module or "__init__"
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
