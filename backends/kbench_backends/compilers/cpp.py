"""C++ source as CuPy hands it to a compiler, and what comes back."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache as once

from kbench_backends.compilers import cache, tools
from kbench_backends.compilers.problems import (
    CannotReport,
    CompileProblem,
    DoesNotFit,
    build_failure,
)

_MISSING_HEADER = re.compile(
    r"""(?:cannot|could not) open source file "(.+?)"|'(.+?)' file not found"""
)
_OUT_OF_SHARED_MEMORY = re.compile(r".*(uses too much shared data|local memory .*exceed).*")
_HEADER_SOURCES = {
    r"(cupy|cub|thrust|cuda|nv)/.*": "It comes with CuPy: pip install cupy-cuda13x",
    r"(crt/.*|cuda\w*\.h|mma\.h|cooperative_groups.*)": "pip install nvidia-cuda-runtime "
    "nvidia-cuda-crt, or set CUDA_PATH to a CUDA toolkit",
    r"hip/.*": "Install ROCm 6 or later and put its hipcc on PATH",
}


@dataclass(frozen=True)
class SourceCode:
    code: str
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    backend: str = "nvrtc"

    @property
    def flags(self) -> tuple[str, ...]:
        """The options, with the standard and the headers that CuPy adds."""
        has_standard = any(option.lstrip("-").startswith("std") for option in self.options)
        standard = () if has_standard else ("--std=c++17",)
        return (*self.options, *standard, *cupy_includes())

    @property
    def is_self_contained(self) -> bool:
        """Whether it includes none of the user's own files, which could change unseen."""
        names_files = any(re.match(r"-I|-i|--include|--pre-inc", text) for text in self.options)
        return not names_files and not re.search(r"#\s*include\s*(?:[^<\s]|<[/.])", self.code)


@dataclass(frozen=True)
class Module:
    toolchain: str
    binary: bytes
    log: str
    symbols: Mapping[str, str]  # Each name expression maps to its mangled symbol.
    assembly: str = ""  # Only AMD's compiler writes one.
    note: str | None = None


@once
def cupy_includes() -> tuple[str, ...]:
    """CuPy's own headers, if it is installed. Call this before a stand-in takes its name."""
    roots = [folder / "_core" / "include" for folder in tools.package_folders("cupy")]
    parts = ("", "cupy/_cccl/libcudacxx", "cupy/_cccl/cub", "cupy/_cccl/thrust")
    return tuple(f"-I{root / part}" for root in roots for part in parts if (root / part).is_dir())


def built_once(source: SourceCode, context: object, build: Callable[[], Module]) -> Module:
    """Build a module, or take it from the cache. `context` names the toolchain and target."""
    if not source.is_self_contained:
        return build()

    def compute() -> str:
        module = build()
        return json.dumps({**vars(module), "binary": base64.b64encode(module.binary).decode()})

    layout = tuple(Module.__annotations__)  # Other releases of kbench may share the cache.
    fields = json.loads(cache.cached((source, source.flags, context, layout), compute))
    return Module(**{**fields, "binary": base64.b64decode(fields["binary"])})


def failure(compiler: str, log: str) -> CompileProblem:
    """Tell a kernel's own errors from what this machine lacks."""
    if missing := _MISSING_HEADER.search(log):
        header = missing[1] or missing[2]
        for pattern, advice in _HEADER_SOURCES.items():
            # CUDA's headers are not missing from ROCm: including them there is the kernel's error.
            is_foreign = (compiler == "hipcc") != header.startswith("hip/")
            if re.fullmatch(pattern, header) and (not is_foreign or header.startswith("cupy/")):
                return CannotReport(f"{compiler} lacks the header {header}. {advice}")
    if excess := _OUT_OF_SHARED_MEMORY.search(log):
        return DoesNotFit(f"too much static shared memory: {excess[0].strip()}")
    return build_failure(compiler, log)
