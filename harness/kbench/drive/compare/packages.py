"""Finding the repository's own packages among those that are installed."""

import contextlib
import importlib.util
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.machinery import PathFinder, all_suffixes
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kbench.drive.compare.trees import file_digests, file_names
from kbench.errors import MachineError
from kbench.installation import is_library
from kbench.model.comparison import Checkout, OwnPackage

# The installed harness serves both sides.
_NEVER = {"kbench", "kbench_backends", "__main__", *sys.stdlib_module_names}
_PRELOADED = ("torch", "numpy")  # Workers have imported these before they take a side.
_MODULE_SUFFIXES = tuple(all_suffixes())
_ALIKE = 0.5  # An installed package's source has at least this share of its parts.
_DEFINITION = re.compile(r"^(?:def |class )?(\w+)(?=[(:]| =)", re.MULTILINE)


def with_own_packages(base: Checkout, head: Checkout) -> tuple[Checkout, Checkout]:
    """Tell each side where it has the packages of which another copy is installed."""
    found = _own_packages((base, head))
    for name in found.keys() & _PRELOADED:
        raise MachineError(
            f"the repository holds {name}, but kbench itself runs on the installed one "
            f"({found[name][1].installed}), so the sides cannot run their own. Install each "
            "revision in turn, store a `kbench run` of it, and compare those with --runs."
        )
    return (
        replace(base, packages={name: pair[0] for name, pair in found.items()}),
        replace(head, packages={name: pair[1] for name, pair in found.items()}),
    )


def _own_packages(sides: tuple[Checkout, Checkout]) -> dict[str, list[OwnPackage]]:
    original = sides[0].original
    folders = [entry for entry in sys.path if entry and not _is_users(Path(entry), original)]
    offered = [_importables(side.root) for side in sides]
    distributions = list(_distributions(folders, sides))
    certain = {name for from_here, tops in distributions if from_here for name in tops}

    def look_for(names: set[str]) -> Iterator[tuple[str, list[OwnPackage]]]:
        for name in names - _NEVER:
            if place := _installed(name, folders, original):
                least = 0 if name in certain else _ALIKE
                copies = (_sources_of(place, each.get(name, []), least) for each in offered)
                yield name, [OwnPackage(place, each) for each in copies]

    found = {
        name: pair
        for name, pair in look_for(certain.union(*offered))
        if name in certain or any(each.copies for each in pair)
    }
    for _, tops in distributions:
        if any(_in_unchanged_submodule(found[name], sides) for name in tops & found.keys()):
            found = {name: pair for name, pair in found.items() if name not in tops}
        elif tops & found.keys():  # An extension that is installed beside the package is its own.
            beside = look_for(tops - found.keys())
            found |= {name: pair for name, pair in beside if pair[0].installed.suffix == ".so"}
    return {name: pair for name, pair in found.items() if not _in_unchanged_submodule(pair, sides)}


def _is_users(path: Path, original: Path) -> bool:
    """Imports from the user's own checkout reach the copies without any help."""
    return (path := path.resolve()).is_relative_to(original) and not is_library(path)


def _importables(root: Path) -> dict[str, list[Path]]:
    """Every module and folder of modules that no package contains, by its import name."""
    modules = [Path(name) for name in file_names(root) if name.endswith(_MODULE_SUFFIXES)]
    packages = {path.parent for path in modules if path.name == "__init__.py"} - {Path()}
    found = defaultdict(list)
    for path in {each for module in modules for each in (module, *module.parents[:-1])}:
        # Installing leaves a stale copy in build/lib.
        leftover = "/build/lib" in f"/{path.parent}" or is_library(path)
        if path.parent not in packages and not leftover:
            found[path.name.partition(".")[0]].append(root / path)
    return {name: paths for name, paths in found.items() if name.isidentifier()}


def _installed(name: str, folders: list[str], original: Path) -> Path | None:
    with contextlib.suppress(ImportError, ValueError):
        spec = PathFinder.find_spec(name, folders) or importlib.util.find_spec(name)
        if spec and (spec.has_location or spec.submodule_search_locations):
            place = Path(next(iter(spec.submodule_search_locations or ()), str(spec.origin)))
            return None if _is_users(place, original) else place
    return None


def _sources_of(installed: Path, offered: list[Path], least: float) -> tuple[Path, ...]:
    """Those most like the installed package. A name alone is not enough: `tests/triton` has one."""
    kind = installed.is_dir(), installed.suffix
    if not (paths := sorted(path for path in offered if (path.is_dir(), path.suffix) == kind)):
        return ()
    theirs, shares = _parts(installed), {}
    # A namespace package may hold other distributions' modules as well.
    is_namespace = installed.is_dir() and "__init__.py" not in theirs
    for path in paths:
        ours = _parts(path)
        shares[path] = len(ours & theirs) / max(len(ours if is_namespace else theirs), 1)
    return tuple(path for path in paths if shares[path] == max(least, *shares.values()))


def _parts(path: Path) -> set[str]:
    """A package's modules, or the names that a module defines."""
    if path.is_dir():
        return {name for name in file_names(path) if name.endswith(".py")}
    with contextlib.suppress(OSError):
        if path.suffix == ".py":
            return set(_DEFINITION.findall(path.read_text(errors="replace"))) or {path.name}
    return {path.name}


def _in_unchanged_submodule(pair: list[OwnPackage], sides: tuple[Checkout, Checkout]) -> bool:
    """A dependency that both sides pin alike need not be built twice."""
    if not all(each.copies for each in pair):
        return False
    base, head = sides
    for folder in pair[1].copies[0].relative_to(head.root).parents[:-1]:
        if (head.original / folder / ".git").exists():
            return file_digests(base.root / folder) == file_digests(head.root / folder)
    return False


def _distributions(
    folders: list[str], sides: tuple[Checkout, ...]
) -> Iterator[tuple[bool, set[str]]]:
    """Yield whether each was installed from the repository, and its import names."""
    for info in (info for folder in folders for info in Path(folder).glob("*.*-info")):
        with contextlib.suppress(OSError, ValueError):
            from_here = _is_from(info, sides)
            if (info / "top_level.txt").is_file():
                yield from_here, set((info / "top_level.txt").read_text().split())
            elif from_here:  # Reading every distribution's list of files would be slow.
                files = (line.split(",")[0] for line in (info / "RECORD").read_text().splitlines())
                tops = (file.split("/")[0] for file in files if file.endswith((".py", ".so")))
                yield True, set(filter(str.isidentifier, (top.split(".")[0] for top in tops)))


def _is_from(info: Path, sides: tuple[Checkout, ...]) -> bool:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        origin = json.loads((info / "direct_url.json").read_bytes())
        source = Path(unquote(urlsplit(origin["url"]).path)).resolve()
        folder = source.relative_to(sides[0].original)
        # A folder that git ignores, or a submodule that is not there, is in neither revision.
        versioned = any(any((side.root / folder).glob("*")) for side in sides)
        return versioned and not origin["dir_info"].get("editable")
    return False
