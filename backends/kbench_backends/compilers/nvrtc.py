"""Compiles CUDA C++ as CuPy does: with NVRTC, or with nvcc for kernels that ask for it."""

import tempfile
from pathlib import Path
from typing import Any

from kbench_backends.compilers import cache, cpp, tools
from kbench_backends.compilers.problems import CannotReport

# The extra installs CUDA 13's bindings, which would break a torch or CuPy built for CUDA 12.
_ADVICE = "add the extra kbench-gpu[compile], in an environment with no CUDA 12 torch or CuPy"


def build(source: cpp.SourceCode, architecture: str) -> cpp.Module:
    flags = (*source.flags, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v")
    if source.backend == "nvcc":
        return _with_nvcc(source, flags)
    nvrtc, version = _library()
    toolchain = f"NVRTC {version[0]}.{version[1]}"
    if int(architecture.removeprefix("sm_").rstrip("af")) not in nvrtc.nvrtcGetSupportedArchs()[1]:
        raise CannotReport(f"{toolchain} does not know {architecture}. For a newer one, {_ADVICE}")
    folders = [root / "include" for root in tools.cuda_roots()]
    flags += tuple(f"-I{folder}" for folder in folders if folder.is_dir())
    flags += ("--device-as-default-execution-space",)
    if version >= (12, 9):
        flags += ("--no-cache",)  # A hit in the driver's cache would skip ptxas and its log.
    return cpp.built_once(
        source, (toolchain, flags), lambda: _with_nvrtc(nvrtc, toolchain, source, flags)
    )


def _library() -> tuple[Any, tuple[int, int]]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except Exception as error:  # The loader's errors differ between releases.
        raise CannotReport(f"NVRTC is missing: {_ADVICE}") from error
    return nvrtc, (major, minor)


def _with_nvrtc(
    nvrtc: Any, toolchain: str, source: cpp.SourceCode, flags: tuple[str, ...]
) -> cpp.Module:
    _, program = nvrtc.nvrtcCreateProgram(source.code.encode(), b"kernel.cu", 0, [], [])

    def fetch(size_of: Any, fill: Any) -> bytes:
        buffer = bytearray(size_of(program)[1])
        fill(program, buffer)
        return bytes(buffer)

    try:
        for expression in source.name_expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        raw_log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        log = raw_log.rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise cpp.failure("NVRTC", log or f"error {status.name}")
        symbols = {
            expression: nvrtc.nvrtcGetLoweredName(program, expression.encode())[1].decode()
            for expression in source.name_expressions
        }
        cubin = fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        return cpp.Module(toolchain, cubin, log, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _with_nvcc(source: cpp.SourceCode, flags: tuple[str, ...]) -> cpp.Module:
    nvcc = tools.cuda_program("nvcc")
    if nvcc is None:
        raise CannotReport("the kernel asks for nvcc, which is missing. Install the CUDA toolkit")

    def compile_it() -> cpp.Module:
        with tempfile.TemporaryDirectory() as name:
            code, cubin = Path(name, "kernel.cu"), Path(name, "kernel.cubin")
            code.write_text(source.code, encoding="utf-8")
            result = tools.run([nvcc, "--cubin", *flags, code, "-o", cubin])
            log = (result.stdout + result.stderr).replace(f"{name}/", "")
            if "Unsupported gpu architecture" in log:
                raise CannotReport(f"{log.strip()}. Install a newer CUDA toolkit")
            if result.returncode:
                raise cpp.failure("nvcc", log)
            return cpp.Module(f"nvcc {release}", cubin.read_bytes(), log, {})

    release = tools.run([nvcc, "--version"]).stdout.partition("release ")[2].partition(",")[0]
    return cpp.built_once(source, (cache.stamp(nvcc), release, flags), compile_it)
