"""The ways of writing a file that kbench reads, and that KernelIndex's parser refuses."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from kbench.spec.syntax import LOADER, json_comment_line

LARGEST_MANIFEST_BYTES = 1 << 20
_ALIAS_LIMIT = 100


@dataclass
class _Anchor:
    weight: int = 1  # No alias inside it stands for more copies than this.
    uses: int = 1


def unreadable(raw: bytes) -> Iterator[str]:
    """Why the index could not parse a file that kbench has parsed."""
    text = raw.decode("utf-8-sig", errors="replace")
    if "\0" in text:  # UTF-16 and UTF-32, the only other encodings that kbench reads, have NULs.
        yield "KernelIndex reads only UTF-8; save the file as that"
    elif "\r" in text.replace("\r\n", "\n").strip():
        yield "KernelIndex does not take a lone carriage return for a line's end; save with LF"
    elif line := json_comment_line(text):
        yield f"line {line}: KernelIndex does not take comments in JSON"
    elif "<<" in text or "*" in text:  # Parsing is slow, and most bundles have neither.
        # What is not YAML was JSON, which has no aliases.
        with contextlib.suppress(yaml.YAMLError):
            yield from _merges_and_aliases(text)


def _merges_and_aliases(text: str) -> Iterator[str]:
    anchors: dict[str | None, _Anchor] = {}
    enclosing: list[_Anchor] = []
    for event in yaml.parse(text, Loader=LOADER):
        assert event.start_mark, "only an event made by hand has no place in the text"
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            anchor = anchors[event.anchor]
            anchor.uses += 1
            if (copies := anchor.uses * anchor.weight) > _ALIAS_LIMIT:
                yield f"line {line}: KernelIndex lets aliases make only {_ALIAS_LIMIT} copies"
                return
            for outer in enclosing:
                outer.weight = max(outer.weight, copies)
        elif isinstance(event, yaml.NodeEvent):
            anchors[event.anchor] = _Anchor()
            if isinstance(event, yaml.CollectionStartEvent):
                enclosing.append(anchors[event.anchor])
            elif text.startswith("<<:", event.start_mark.index):
                yield f"line {line}: KernelIndex does not merge with `<<`; write the keys out"
        elif isinstance(event, yaml.CollectionEndEvent):
            enclosing.pop()
