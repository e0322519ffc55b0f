"""Builds a tree of nodes from a parser's events, within the limits on nesting and aliases."""

from dataclasses import dataclass, field

from kbench.spec.nodes import Invalid, Node, Problems, Scalar, hint, quote

MAX_DEPTH = 64
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
# Aliases may repeat this many values, and this many more for each one that is written out.
_FREE_REPEATS = 1_000_000
_REPEATS_PER_VALUE = 50
_CHARS_PER_VALUE = 16


def repeat_limit(written: int) -> int:
    return _FREE_REPEATS + _REPEATS_PER_VALUE * written


@dataclass(slots=True)
class _Unclosed:
    """A list or mapping whose end has not come yet."""

    node: Node
    anchor: str | None
    start: int  # The tree had this size when the collection opened.
    height: int = 1
    key: Node | None = None
    merges: list[Node] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Anchored:
    node: Node
    size: int
    height: int


class TreeBuilder:
    def __init__(self, origin: str, problems: Problems) -> None:
        self.roots: list[Node] = []
        self._origin = origin
        self._problems = problems
        self._stack: list[_Unclosed] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0  # It counts values, with aliases expanded.
        self._repeated = 0

    def at(self, line: int) -> Node:
        return Node(None, self._origin, line)

    def scalar(self, value: Scalar, spelling: str, line: int, anchor: str | None = None) -> None:
        node = Node(value, self._origin, line, spelling)
        size = 1 + len(spelling) // _CHARS_PER_VALUE
        self._size += size
        if anchor:
            self._anchors[anchor] = _Anchored(node, size, 0)
        self._attach(node)

    def open(self, mapping: bool, line: int, anchor: str | None = None) -> None:
        self._check_depth(1, line)
        self._stack.append(
            _Unclosed(Node({} if mapping else [], self._origin, line), anchor, self._size)
        )
        self._size += 1

    def close(self) -> None:
        done = self._stack.pop()
        if done.merges:
            done.node.value = _merged(done.merges, done.node.value)
        if done.anchor:
            self._anchors[done.anchor] = _Anchored(done.node, self._size - done.start, done.height)
        self._raise_parent(done.height)
        self._attach(done.node)

    def alias(self, anchor: str, line: int) -> None:
        target = self._anchors.get(anchor)
        if target is None:
            fix = hint(anchor, self._anchors, "anchors that are complete above it")
            raise Invalid(self.at(line), f"unknown anchor {quote(anchor)}; {fix}")
        self._check_depth(target.height, line)
        self._size += target.size
        self._repeated += target.size
        limit = repeat_limit(self._size - self._repeated)
        if self._repeated > limit:
            message = f"aliases expand to more than {limit:,} values, the limit for this much text"
            raise Invalid(self.at(line), message)
        self._raise_parent(target.height)
        self._attach(Node(target.node.value, self._origin, line, target.node.spelling))

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._stack) + height > MAX_DEPTH:
            raise Invalid(self.at(line), TOO_DEEP)

    def _raise_parent(self, height: int) -> None:
        if self._stack and self._stack[-1].height <= height:
            self._stack[-1].height = height + 1

    def _attach(self, node: Node) -> None:
        if not self._stack:
            self.roots.append(node)
            return
        parent = self._stack[-1]
        if isinstance(parent.node.value, list):
            parent.node.value.append(node)
        elif parent.key is None:
            parent.key = node
        else:
            self._put(parent, parent.key, node)
            parent.key = None

    def _put(self, parent: _Unclosed, key: Node, node: Node) -> None:
        name, entries = key.spelling, parent.node.value
        node.line = key.line
        if name is None:
            self._problems.add(key, f"a key must be a word, not {quote(key.value)}")
        elif name == "<<":
            parent.merges.extend(node.value if isinstance(node.value, list) else [node])
        elif name in entries:
            first = entries[name].line
            message = f"the key {quote(name)} is given twice, on lines {first} and {key.line}"
            self._problems.add(key, f"{message}; remove one")
        else:
            entries[name] = node


def _merged(sources: list[Node], own: dict[str, Node]) -> dict[str, Node]:
    """YAML's `<<`: a mapping's own keys win, and then those of the earliest source."""
    entries: dict[str, Node] = {}
    for source in sources:
        if not isinstance(source.value, dict):
            raise Invalid(source, "`<<` merges a mapping or a list of them, as in `<<: *base`")
        for name, node in source.value.items():
            entries.setdefault(name, node)
    return entries | own
