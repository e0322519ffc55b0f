"""What is installed: kbench's bundled files and the plugins beside it."""

from __future__ import annotations

import contextlib
import os
import stat
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BACKENDS = "kbench.backends"
LANGUAGES = "kbench._languages"
SHIPPED_LANGUAGES = ("torch", "inductor", "triton", "cupy", "opencl")

_PACKAGE = Path(__file__).resolve().parent
_LIBRARY_FOLDERS = {
    "site-packages",
    "dist-packages",
    "kbench_backends",
    ".triton",
    "torch_extensions",
}
_CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME")


def cases_folder() -> Path:
    """The wheel's copy, or the checkout's own folder in an editable install."""
    packaged = _PACKAGE / "_data" / "cases"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "cases"


def cache_folder() -> Path:
    usual = user_cache_folder() / "kbench"
    return usual if is_writable(usual) else spare_cache_folder() or usual


def unpacked_folder() -> Path:
    """Sources that came inside a JSON file are written out here."""
    return cache_folder() / "sources"


def user_cache_folder() -> Path:
    # Unlike pathlib's, this expanduser does not raise for a user who has no home.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def spare_cache_folder() -> Path | None:
    """A temporary folder that lasts from run to run. It holds code, so it must be private."""
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"kbench-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid():
            return None if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) else folder
    return None


def is_writable(folder: str | Path) -> bool:
    """Whether a folder can be written or made. Only trying tells, since root may ignore modes."""
    path = Path(os.path.expanduser(folder))  # noqa: PTH111
    try:
        nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
        tempfile.TemporaryFile(dir=nearest).close()
    except (OSError, StopIteration):
        return False
    return True


def self_test_folder() -> Path:
    return cases_folder().parent / "kernels" / "self_test"


@cache
def entry_points(group: str) -> dict[str, EntryPoint]:
    """Read a group once and only on demand, because that takes longer than a small check."""
    from importlib import metadata

    return {point.name: point for point in metadata.entry_points(group=group)}


def languages() -> tuple[str, ...]:
    """The name of every installed language, with kbench's own first."""
    return tuple(dict.fromkeys([*SHIPPED_LANGUAGES, *entry_points(LANGUAGES)]))


def is_library(file: str | Path) -> bool:
    """Whether a file is installed code, generated code or kbench's own, and so not the user's."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return not path.is_relative_to(_PACKAGE / "_data")
    caches = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    return (
        path.is_relative_to(_standard_library())
        or any(part in _LIBRARY_FOLDERS or part.startswith("torchinductor_") for part in path.parts)
        or any(path.is_relative_to(folder) for folder in caches)
    )


@cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def is_bundled(path: Path) -> bool:
    cases = cases_folder()
    return path.is_relative_to(cases) or path.is_relative_to(cases.parent / "kernels")
