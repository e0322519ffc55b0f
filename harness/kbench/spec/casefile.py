"""A case file's top level: its op and functions, and what it borrows from a bundled op."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.model.case import REFERENCE, Implementation
from kbench.model.options import Selection
from kbench.spec import defaults, fields
from kbench.spec.discovery import bundled_ops
from kbench.spec.document import read_document, read_tree
from kbench.spec.fields import Fields
from kbench.spec.implementations import (
    read_implementation,
    read_space,
    read_tunables,
    with_file_tunables,
)
from kbench.spec.nodes import Invalid, Node, Problems, hint, listing, quote
from kbench.spec.published import has_publishers_keys, respelt

_KEYS = (
    *("op", "reference", "candidates", "cases", "defaults", "aliases", "exact"),
    *("check", "precision", "generate", "tunables", "tunableSpace", "$schema"),
)
_CASE_KEYS = ("check", "precision", "generate")  # At the top of a file, these are defaults.
_MERGED_KEYS = ("candidates", "aliases", "exact", "tunables", "tunableSpace")


@dataclass(frozen=True)
class CaseFile:
    path: Path  # The path is absolute.
    op: str
    reference: Implementation | None  # A reference that has a problem is None.
    candidates: tuple[Implementation, ...]
    added: frozenset[str]  # These candidates came from the command line.
    places: Mapping[str, Node]  # Each implementation maps to the node that named it.
    exact: bool
    aliases: Mapping[str, str]
    cases: tuple[Node, ...]  # Each has its defaults merged in.
    outputs: tuple[str, ...]  # These cover every case of the file and of its bundled op.
    originals: Mapping[Path, Path]
    published: str | None  # A bench.json has the origin of its own nodes here.


def read_case_file(path: Path, selection: Selection, problems: Problems) -> CaseFile:
    root, is_json = read_document(path, problems)
    if published := is_json and has_publishers_keys(root):
        root = respelt(root, problems)
    own = _top_level(root, problems)
    op = fields.text(own["op"], "`op`") if "op" in own else selection.op
    bundled = bundled_ops().get(op) if op and "reference" not in own else None
    borrowed = _top_level(read_tree(bundled, problems), problems) if bundled else {}
    top = {**borrowed, **own}
    for key in borrowed.keys() & own.keys() & set(_MERGED_KEYS):
        top[key] = _shallow_merge(borrowed[key], own[key])
    if "reference" not in top and selection.reference is None:
        problems.add(own.get("op", root), _no_reference(op, path))

    functions = _Functions(top, selection, problems)
    exact, aliases = False, {}
    with problems:
        exact = fields.flag(top.get("exact"), "exact")
    with problems:
        names = fields.present(top.get("aliases"), "`aliases`")
        aliases = {alias: fields.text(node, "an alias's tensor") for alias, node in names.items()}
    cases = _cases(root, own, borrowed, aliases, problems)
    lent = [*fields.items(borrowed.get("cases")), *fields.items(borrowed.get("defaults"))]
    return CaseFile(
        path=path.resolve(),
        op=op or fields.label(path.stem, root, "the file's name"),
        reference=functions.reference,
        candidates=tuple(functions.candidates.values()),
        added=frozenset(functions.added),
        places=functions.places,
        exact=exact,
        aliases=aliases,
        cases=cases,
        outputs=_output_names([*cases, *lent], aliases),
        originals=selection.originals,
        published=root.origin if published else None,
    )


def _output_names(cases: list[Node], aliases: Mapping[str, str]) -> tuple[str, ...]:
    groups = (case.value["outputs"].value for case in cases if "outputs" in case.value)
    names = (name for group in groups if isinstance(group, dict) for name in group)
    return tuple(dict.fromkeys(aliases.get(name, name) for name in names))


def _top_level(root: Node, problems: Problems) -> Fields:
    if not isinstance(root.value, dict):
        found = "is empty" if root.value is None else f"holds {quote(root.value)}"
        fix = "a case file is a mapping with a `cases` list (`kbench new OP` writes one)"
        raise Invalid(root, f"this file {found}; {fix}")
    # Keys that begin with `x-` or `.` are places to put anchors.
    entries = {key: node for key, node in root.value.items() if not key.startswith(("x-", "."))}
    return fields.record(root.holding(entries), "a case file", _KEYS, problems)


def _shallow_merge(base: Node, over: Node) -> Node:
    both = isinstance(base.value, dict) and isinstance(over.value, dict)
    return over.holding(base.value | over.value) if both else over


def _no_reference(op: str | None, path: Path) -> str:
    ops = bundled_ops()
    own = "add `reference: FILE:FUNCTION`, or pass --reference"
    if op:
        return (
            f"{quote(op)} has no reference ({own}) and is not bundled; {hint(op, ops, 'bundled')}"
        )
    if path.stem in ops:
        return f"no reference: pass `--op {path.stem}` to use the bundled one, or {own}"
    return f"no reference: {own}, or borrow one with --op ({listing(ops)})"


def _cases(
    root: Node, own: Fields, borrowed: Fields, aliases: Mapping[str, str], problems: Problems
) -> tuple[Node, ...]:
    listed = own.get("cases")
    if listed is None or listed.value == []:
        raise Invalid(listed or root, "a case file needs `cases`, a list of at least one case")
    if not isinstance(listed.value, list):
        raise Invalid(listed, "`cases` must be a list: start each case with `- name:`")
    mine, lent = (_defaults(top, root, aliases, problems) for top in (own, borrowed))
    cases = []
    for written in listed.value:
        with problems:
            case = defaults.canonical(written, "a case", aliases, problems)
            cases.append(defaults.complete(case, mine, lent))
    return tuple(cases)


def _defaults(
    top: Fields, root: Node, aliases: Mapping[str, str], problems: Problems
) -> Node | None:
    shared = {key: top[key] for key in _CASE_KEYS if key in top}
    if "defaults" not in top:
        return root.holding(shared) if shared else None
    written = defaults.canonical(top["defaults"], "`defaults`", aliases, problems)
    return written.holding(shared | written.value)


class _Functions:
    """The reference and candidates of a file, with those of the command line."""

    def __init__(self, top: Fields, selection: Selection, problems: Problems) -> None:
        self.reference: Implementation | None = None
        self.candidates: dict[str, Implementation] = {}
        self.added: set[str] = set()
        self.places: dict[str, Node] = {}
        self._problems = problems
        self._tunables, self._space = {}, {}
        with problems:
            self._tunables = read_tunables(top.get("tunables"))
        with problems:
            self._space = read_space(top.get("tunableSpace"))
        with problems:
            self._read_reference(top.get("reference"), selection.reference)
        with problems:
            for name, node in fields.present(top.get("candidates"), "`candidates`").items():
                with problems:
                    self._add(self._read(fields.label(name, node, "the name"), node), node)
        self._add_from_options(selection.candidates)

    def _read(self, name: str, node: Node) -> Implementation:
        own = read_implementation(name, node, self._problems)
        return with_file_tunables(own, self._tunables, self._space)

    def _read_reference(self, node: Node | None, option: str | None) -> None:
        node = node if option is None else Node(option, "--reference")
        if node is not None:
            self.reference = replace(self._read(REFERENCE, node), tunable_space={})
            self.places[REFERENCE] = node

    def _add(self, candidate: Implementation, node: Node) -> None:
        if self._is_taken(candidate.name) or not candidate.name.strip():
            raise Invalid(node, f"a candidate cannot be named {quote(candidate.name)}; rename it")
        self.candidates[candidate.name] = candidate
        self.places[candidate.name] = node

    def _is_taken(self, name: str) -> bool:
        return name == REFERENCE or name in self.candidates

    def _add_from_options(self, sources: tuple[str, ...]) -> None:
        found = []
        for source in dict.fromkeys(sources):
            with self._problems:
                node = Node(source, "--candidate")
                found.append((self._read(source, node), node))
        functions = Counter(candidate.function for candidate, _ in found)
        files = Counter((candidate.path.stem, candidate.function) for candidate, _ in found)
        for candidate, node in found:
            name = candidate.function
            if name in self.candidates and self.candidates[name].code == candidate.code:
                self.added.add(name)
                continue
            if files[candidate.path.stem, name] > 1:
                name = candidate.name  # Only the source as it was typed tells them apart.
            elif functions[name] > 1 or self._is_taken(name):
                name = f"{candidate.path.stem}.{name}"
            with self._problems:
                self._add(replace(candidate, name=name), node)
                self.added.add(name)
