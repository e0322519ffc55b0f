"""Reads a YAML or JSON file, in any Unicode encoding and within fixed limits."""

import json
from pathlib import Path
from typing import Any

from kbench.collector import collector_paused
from kbench.spec.nodes import Node
from kbench.spec.problems import Invalid, Problems
from kbench.spec.syntax import feed_json, feed_yaml, strict_json
from kbench.spec.tree import TreeBuilder

MAX_BYTES = 16 << 20


def read_data(path: str | Path, max_bytes: int = MAX_BYTES) -> Any:
    """A file's content as dicts, lists and scalars. Keys are text, and so are timestamps."""
    problems = Problems()
    with problems, collector_paused():  # The collector would keep walking the growing tree.
        data = read_tree(Path(path), problems, max_bytes).plain()
    problems.raise_any()
    return data


def read_tree(path: Path, problems: Problems, max_bytes: int = MAX_BYTES) -> Node:
    """Notes the problems that leave the rest readable, and raises `Invalid` for the others."""
    text = read_text(path, max_bytes)
    builder = TreeBuilder(str(path), problems)
    as_json = _as_json(text, path)
    if as_json is None:
        feed_yaml(text, builder)
    else:
        feed_json(as_json, builder)
    roots = [root for root in builder.roots if root.value is not None]
    if len(roots) > 1:
        raise Invalid(roots[1], "a second document starts here; give each its own file")
    return roots[0] if roots else builder.at(1)


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    whole = Node(None, str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise Invalid(whole, f"cannot be read: {error.strerror}") from None
    if len(raw) > max_bytes:
        raise Invalid(whole, f"larger than the limit of {max_bytes / (1 << 20):g} MiB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"the byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text"
        raise Invalid(Node(None, str(path), line), f"{message}; save the file as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _as_json(text: str, path: Path) -> str | None:
    """YAML parsers refuse some valid JSON, so whatever reads as JSON is read that way."""
    if not text.lstrip().startswith(("{", "[", "//", "/*")):
        return None
    try:
        return strict_json(text)
    except json.JSONDecodeError as error:
        if path.suffix.lower() != ".json":
            return None
        message = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        fix = "check the commas, brackets and double quotes up to here"
        raise Invalid(Node(None, str(path), error.lineno), f"{message}; {fix}") from None
