"""Finding the file behind `FILE:FUNCTION` or `MODULE:NAME`, without importing anything."""

import contextlib
import functools
import importlib.util
import os
import re
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from kbench.spec.nodes import Invalid, Node, closest, quote


def folder_of(node: Node) -> Path:
    """A path is relative to the file that has it, or else to where the command was given."""
    return Path(node.origin).resolve().parent if node.line else Path.cwd()


def find_file(name: str, folder: Path) -> Path | None:
    for spelling in (name, name.replace("\\", "/")):
        path = folder / os.path.expanduser(spelling)  # noqa: PTH111 (pathlib's raises on ~nobody)
        if os.path.isfile(path):  # noqa: PTH113 (pathlib's raises on an overlong name)
            return path
    return None


def no_such_file(name: str, node: Node, pattern: str) -> Invalid:
    folder, match = folder_of(node), None
    path = folder / name.replace("\\", "/")
    with contextlib.suppress(OSError, ValueError):
        match = closest(path.name, [sibling.name for sibling in path.parent.glob(pattern)])
    fix = f"did you mean {quote(match)}?" if match else f"the path is relative to {folder}"
    return Invalid(node, f"no such file: {quote(name)}; {fix}")


def find_source(name: str, node: Node) -> tuple[Path, str | None]:
    """The file, and the name to import it by if it is a module."""
    folder = folder_of(node)
    path = find_file(name, folder)
    if path and path.suffix == ".py":
        return path.resolve(), None
    could_be_module = not name.endswith(".py") and all(map(str.isidentifier, name.split(".")))
    if path and (path.suffix or not could_be_module):
        raise Invalid(node, f"{quote(name)} is not a .py file; name the Python launcher")
    if not could_be_module:
        raise no_such_file(name, node, "*.py")
    if found := _find_module(name, folder):
        return found.resolve(), name
    raise Invalid(
        node, f"{quote(name)} is not a file, nor a module that is installed or in {folder}"
    )


def _find_module(name: str, folder: Path) -> Path | None:
    """A package may make up its submodules when it is imported, so its own file can stand in."""
    top, *rest = name.split(".")
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    spec: ModuleSpec | None = PathFinder.find_spec(top, [*map(str, (folder, root, root / "src"))])
    if not (spec and spec.has_location):
        with contextlib.suppress(ImportError, ValueError):
            installed = importlib.util.find_spec(top)
            spec = installed if installed and (installed.has_location or not spec) else spec
    found = None
    while spec:
        if spec.has_location and spec.origin:
            found = Path(spec.origin)
        if not rest:
            break
        spec = PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations or ()))
    return found


def is_plain_function(path: Path, name: str) -> bool:
    """Whether the file defines the name with `def`. Anything else may turn out to be a class."""
    try:
        return name in _functions(path, path.stat().st_mtime_ns)
    except OSError:
        return False


@functools.lru_cache(maxsize=64)
def _functions(path: Path, modified_ns: int) -> set[str]:
    names = re.findall(rb"^def +(\w+)", path.read_bytes(), re.MULTILINE)
    return {name.decode() for name in names}
