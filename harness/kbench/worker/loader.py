"""Importing a kernel function from a path."""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from kbench import heartbeat
from kbench.engine.diagnosis import diagnose
from kbench.installation import is_library
from kbench.model.case import Implementation
from kbench.model.comparison import Checkout
from kbench.model.outcome import Failure
from kbench.worker.redirect import Redirect

_packages: dict[Path, str] = {}
_folders: list[Path] = []


def load_function(implementation: Implementation) -> Callable[..., Any]:
    """Import the function. Raise `Failure` if the file does not import or lacks the function."""
    path, name = implementation.path, implementation.module
    with importing(path):
        module = _import_by_name(name, path) if name else import_file(path)
    return function_of(module, implementation)


@contextlib.contextmanager
def importing(path: Path) -> Iterator[None]:
    heartbeat.beat(f"importing {path.name}")
    try:
        yield
    except BaseException as error:
        raise diagnose(error, building=True) from None


def function_of(module: ModuleType, implementation: Implementation) -> Callable[..., Any]:
    function: Callable[..., Any] | None = None
    with contextlib.suppress(AttributeError):
        function = attrgetter(implementation.function)(module)
    if not callable(function):
        own = [
            name
            for name, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise Failure(
            "compile_error",
            f"{implementation.module or implementation.path.name} has no function "
            f"{implementation.function}; it defines: {', '.join(own) or 'nothing'}",
        )
    return function


def enter_checkout(checkout: Checkout) -> None:
    """From now on, import the repository's packages from this copy, installed ones too."""
    redirect = Redirect(checkout)
    sys.path[:] = [str(redirect.moved(Path(entry)) or entry) for entry in sys.path]
    _add_before_packages(checkout.root / "src")
    _add_before_packages(checkout.root)
    sys.meta_path.insert(0, redirect)
    # Relative paths must reach this copy's files, and extensions of one name must not collide.
    here = Path.cwd()
    os.chdir(checkout.root)
    with contextlib.suppress(OSError, ValueError):  # The folder may be newer than this revision.
        os.chdir(here.relative_to(checkout.original))
    os.environ["TORCH_EXTENSIONS_DIR"] = str(checkout.root / ".kbench/torch_extensions")


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in path.parents if (folder / ".git").exists()), None)


def _import_by_name(name: str, path: Path) -> ModuleType:
    """A module beside the case file, or in its repository, need not be installed."""
    if not is_library(path):
        top = name.partition(".")[0]
        steps = (path.with_suffix(""), *path.parents)
        depth = name.count(".") + (path.stem == "__init__")
        if found := [step for step in steps[: depth + 1] if step.name == top]:
            enter_folder(found[-1].parent)
    return importlib.import_module(name)


def import_file(path: Path) -> ModuleType:
    if (name := module_name(path)) not in sys.modules:
        # Compile the source, since cached bytecode misses a same-size edit within one second.
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
        exec(code, vars(new_module(name, path)))
    return sys.modules[name]


def module_name(path: Path) -> str:
    """The name to import the file by. From now on, it can import its neighbours."""
    if root := repository_of(path):
        sys.path.extend(str(entry) for entry in (root, root / "src") if str(entry) not in sys.path)
    enter_folder(path.parent)
    importlib.invalidate_caches()
    return f"{_package(path.parent)}.{_identifier(path.stem)}"


def new_module(name: str, path: Path) -> ModuleType:
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    return module


def enter_folder(folder: Path) -> None:
    """Let the file import its neighbours, even where another folder's share their names."""
    for other in set(_folders) - {folder}:
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if not file.startswith(f"{other}/{top}"):
                continue
            if (folder / f"{top}.py").exists() or (folder / top / "__init__.py").exists():
                del sys.modules[name]
    _folders.append(folder)
    _add_before_packages(folder)


def _add_before_packages(folder: Path) -> None:
    """Insert after the standard library, which a neighbour called profile.py must not replace."""
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    standard = [i for i, entry in enumerate(sys.path) if entry.endswith("lib-dynload")]
    sys.path.insert(standard[-1] + 1 if standard else 0, str(folder))


def _package(folder: Path) -> str:
    """The folder's own package, or else a made-up one so that relative imports work."""
    parts: list[str] = []
    top = folder
    while (top / "__init__.py").exists() and top.name.isidentifier():
        parts.insert(0, top.name)
        top = top.parent
    if parts:
        _add_before_packages(top)
        name = ".".join(parts)
        if str(folder) in importlib.import_module(name).__path__:
            return name
    parent = _packages.setdefault(folder.parent, f"_kbench_source_{len(_packages)}")
    name = f"{parent}.{_identifier(folder.name)}"
    for package, location in ((parent, folder.parent), (name, folder)):
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(location)]
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return name


def _identifier(name: str) -> str:
    return re.sub(r"\W", lambda odd: f"_{ord(odd[0]):x}_", name) or "_"
