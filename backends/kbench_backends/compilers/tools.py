"""Finds and runs the vendors' programs."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from kbench_backends.compilers.problems import CannotReport


def package_folders(name: str) -> list[Path]:
    """Where a top-level package is installed, without importing it."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # A stand-in has taken its name.
        return []
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


def cuda_roots() -> list[Path]:
    """Folders that may hold CUDA's `bin` and `include`: NVIDIA's wheels, toolkits, Triton's."""
    wheels = [root for folder in package_folders("nvidia") for root in sorted(folder.glob("cu*"))]
    toolkits = _from_environment("CUDA_PATH", "CUDA_HOME") or [Path("/usr/local/cuda")]
    bundled = [folder / "backends" / "nvidia" for folder in package_folders("triton")]
    return [*wheels, *toolkits, *bundled]


def cuda_program(name: str) -> str | None:
    # Triton's come first: they are sure to read the binaries that it makes.
    folders = [str(root / "bin") for root in reversed(cuda_roots())]
    return shutil.which(name, path=os.pathsep.join(folders)) or shutil.which(name)


def rocm_program(name: str) -> str | None:
    roots = [*_from_environment("ROCM_PATH", "ROCM_HOME"), Path(sys.prefix)]
    folders = [*(str(root / "bin") for root in roots), *os.get_exec_path(), "/opt/rocm/bin"]
    return shutil.which(name, path=os.pathsep.join(folders))


def run(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise CannotReport(f"{command[0]} does not start: {error.strerror}") from error


def _from_environment(*names: str) -> list[Path]:
    return [Path(os.environ[name]) for name in names if os.environ.get(name)]
