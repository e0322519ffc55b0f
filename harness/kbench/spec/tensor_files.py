"""`data: {kind: file}`: finding the file, and holding its header against the case."""

import functools
from collections.abc import Mapping
from pathlib import Path

from kbench.model.case import TensorFile
from kbench.model.tensor_files import SUFFIXES, Header, UnreadableFile, read_header
from kbench.spec import fields
from kbench.spec.nodes import Invalid, Node, Problems
from kbench.spec.scope import Scope
from kbench.spec.sources import find_file, folder_of, no_such_file


def is_file_data(node: Node | None) -> bool:
    kind = node.value.get("kind") if node and isinstance(node.value, dict) else None
    return kind is not None and str(kind.value).strip().lower() == "file"


def read_tensor_file(
    node: Node, scope: Scope, originals: Mapping[Path, Path], problems: Problems
) -> tuple[TensorFile, Header | None]:
    """The header is None for a format that only torch reads."""
    given = fields.record(node, "`file` data", ("kind", "path", "key"), problems)
    place = fields.required(given, "path", node, "`file` data")
    name = scope.word(place, "`path`")
    key = scope.word(given["key"], "`key`") if "key" in given else None
    folder = folder_of(place)
    # Weights are seldom in git, so a copy of the repository may well lack them.
    others = [b / folder.relative_to(a) for a, b in originals.items() if folder.is_relative_to(a)]
    path = next(filter(None, (find_file(name, each) for each in (folder, *others))), None)
    if path is None:
        raise no_such_file(name, place, "*")
    if path.suffix.lower() not in SUFFIXES:
        raise Invalid(place, f"a tensor file's name ends in {', '.join(SUFFIXES)}")
    try:
        return TensorFile(name, key, path), _header(path, key, path.stat().st_mtime_ns)
    except UnreadableFile as error:
        raise Invalid(node, str(error)) from None


@functools.lru_cache(maxsize=256)
def _header(path: Path, key: str | None, modified_ns: int) -> Header | None:
    return read_header(path, key)
