"""Compiles a CuPy kernel for AMD. CuPy itself uses hipRTC, which is the same clang."""

import re
import tempfile
from functools import cache as once
from pathlib import Path

from kbench_backends.compilers import cache, cpp, tools
from kbench_backends.compilers.problems import CannotReport

_ADVICE = "Install ROCm 6 or later, and put its hipcc on PATH or set ROCM_PATH"
_ENVIRONMENT = {"HIP_PLATFORM": "amd"}  # Otherwise hipcc hands over to any nvcc that it finds.
_UNKNOWN_TARGET = re.compile(
    r"invalid target ID|cannot find ROCm device library|unsupported HIP gpu architecture"
)
# These map CUDA's 16-bit headers to HIP's. They serve only a source that fails without them.
_TRANSLATED_HEADERS = {
    "cuda_fp16.h": "#include <hip/hip_fp16.h>\n",
    "cuda_bf16.h": "#include <hip/hip_bf16.h>\n"
    "#define __nv_bfloat16 __hip_bfloat16\n#define __nv_bfloat162 __hip_bfloat162\n"
    "#define nv_bfloat16 __hip_bfloat16\n#define nv_bfloat162 __hip_bfloat162\n",
}


def build(source: cpp.SourceCode, architecture: str) -> cpp.Module:
    hipcc = tools.rocm_program("hipcc")
    if hipcc is None:
        raise CannotReport(f"hipcc is missing. {_ADVICE}")
    toolchain = _toolchain(hipcc, architecture)
    return cpp.built_once(
        source,
        (cache.stamp(hipcc), toolchain, architecture),
        lambda: _compile(hipcc, toolchain, source, architecture),
    )


@once
def _toolchain(hipcc: str, architecture: str) -> str:
    # With no architecture, hipcc goes looking for a device.
    text = tools.run(
        [hipcc, f"--offload-arch={architecture}", "--version"], env=_ENVIRONMENT
    ).stdout
    hip = re.search(r"HIP version: (\d+\.\d+)", text)
    clang = re.search(r"clang version (\d+)", text)
    return "hipcc" + (f" {hip[1]}" if hip else "") + (f" (clang {clang[1]})" if clang else "")


def _compile(hipcc: str, toolchain: str, source: cpp.SourceCode, architecture: str) -> cpp.Module:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.hip").write_text(_unit(source), encoding="utf-8")
        (folder / "cuda").mkdir()
        for header, text in _TRANSLATED_HEADERS.items():
            (folder / "cuda" / header).write_text(text)
        command = [hipcc, "--genco", f"--offload-arch={architecture}", "-O3", "-save-temps=obj"]
        command += ["-fcuda-flush-denormals-to-zero", *source.flags, f"-I{folder / 'cuda'}"]
        command += [str(folder / "kernel.hip"), "-o", str(folder / "kernel.co")]
        result = tools.run(command, env=_ENVIRONMENT)
        if result.returncode and _UNKNOWN_TARGET.search(result.stderr):
            raise CannotReport(f"{toolchain} does not know {architecture}. {_ADVICE}")
        log = result.stderr.replace(f"{name}/", "")
        if result.returncode:
            raise cpp.failure("hipcc", log)
        return _collect(folder, toolchain, source, log)


def _collect(folder: Path, toolchain: str, source: cpp.SourceCode, log: str) -> cpp.Module:
    listings = sorted(folder.glob("*amdgcn*.s"))
    if not listings:
        raise CannotReport(f"{toolchain} wrote no assembly")
    assembly = listings[0].read_text(errors="replace")
    binary = next(folder.glob("*amdgcn*.out"), folder / "kernel.co").read_bytes()
    pointers = dict(re.findall(r"^kbench_entry_(\d+):\s+\.quad\s+(\S+)", assembly, re.MULTILINE))
    symbols = {source.name_expressions[int(index)]: symbol for index, symbol in pointers.items()}
    expanded = "".join(path.read_text(errors="replace") for path in folder.glob("*amdgcn*i"))
    translated = [header for header in _TRANSLATED_HEADERS if f"/cuda/{header}" in expanded]
    note = None
    if translated:
        note = (
            f"compiled with HIP's header for {' and '.join(translated)}, which ROCm lacks. "
            "To run there, include HIP's under #ifdef __HIPCC__"
        )
    return cpp.Module(toolchain, binary, log, symbols, assembly, note)


def _unit(source: cpp.SourceCode) -> str:
    """Append a pointer to each name expression, which instantiates it and reveals its symbol."""
    pointers = "".join(
        f'extern "C" {{ __attribute__((used)) __device__ auto kbench_entry_{index} = {text}; }}\n'
        for index, text in enumerate(source.name_expressions)
    )
    return f"#include <hip/hip_runtime.h>\n#line 1\n{source.code}\n{pointers}"
