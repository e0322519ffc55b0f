"""Checks for the tools that build launchers, whose absence would look like a kernel's fault."""

import os
import shutil
import sysconfig
from pathlib import Path

from kbench.plugins import Unavailable


def require_c_compiler(needed_by: str) -> None:
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise Unavailable(f"{needed_by} needs a C compiler on a GPU; install gcc")


def require_python_headers(needed_by: str) -> None:
    own = sysconfig.get_path("include", "posix_prefix")
    folders = [own, *os.environ.get("CPATH", "").split(os.pathsep)]
    if not any(Path(folder, "Python.h").exists() for folder in folders):
        raise Unavailable(f"{needed_by} needs Python's headers; install python3-dev")
