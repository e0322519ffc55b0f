"""What PoCL, the OpenCL driver for CPUs, needs before it can be timed."""

import contextlib
import ctypes
import os
import re
import struct
from pathlib import Path
from typing import Any

_DEVICE_BYTES = 1024  # The name's pointer lies within this much of the device's structure.
# PoCL builds a library for each of these processors, and selects it by the feature.
_NAMES = {"avx512f": "skylake-avx512", "avx2": "haswell", "sse2": "x86-64"}
# LLVM 14 gives Zen 5, Zen 4 and Raptor Lake these names. The feature shows that a name is wrong.
_MISTAKES = {"generic": "sse2", "znver3": "avx512f", "goldmont": "avx2"}


def is_pocl(device: Any) -> bool:
    return "Portable Computing Language" in device.platform.name


def pin_threads() -> None:
    """Pin PoCL's threads. Otherwise two often wake on one core, and a call takes twice as long."""
    # PoCL puts thread N on core N, whichever cores this process was given.
    if len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")


def mend_processor_name(device: Any) -> None:
    """Let PoCL 3, the only one on PyPI, compile on a processor that is newer than its LLVM.

    PoCL 4 has POCL_LLVM_CPU_NAME for this. PoCL 3 has no setting, so the name is replaced in the
    library's own memory. Nothing there is read or written unless `misnaming` finds a mistake.
    """
    with contextlib.suppress(OSError):
        features = set(Path("/proc/cpuinfo").read_text().split())
        if names := misnaming(device.platform.version, device.version, features):
            _replace_name(device.int_ptr, *names)


def misnaming(
    platform_version: str, device_version: str, features: set[str]
) -> tuple[str, str] | None:
    """The name that PoCL 3 gives an x86-64 processor and the right one, where the first is wrong.

    Clang refuses the name "generic". Under an older processor's name, kernels pass wide vectors in
    memory to a library that expects them in registers, and compute garbage.
    """
    if not re.search(r"\bPoCL 3\.", platform_version) or "x86_64" not in device_version:
        return None
    wrong = device_version.rpartition("-")[2]
    if _MISTAKES.get(wrong) not in features:
        return None
    return wrong, next(name for feature, name in _NAMES.items() if feature in features)


def _replace_name(device_address: int, wrong: str, right: str) -> None:
    """Replace the name, but only if exactly one field of the device points at the wrong one."""
    fields = _fields_naming(wrong.encode(), device_address)
    if len(fields) == 1:
        strdup = ctypes.CDLL(None).strdup  # PoCL frees the string, so libc must allocate it.
        strdup.restype = ctypes.c_void_p
        ctypes.c_void_p.from_address(fields[0]).value = strdup(right.encode())


def _fields_naming(name: bytes, address: int) -> list[int]:
    """Find the fields that point at `name`. In /proc, a bad pointer is an error, not a crash."""
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:

        def read(at: int, size: int) -> bytes:
            try:
                return os.pread(memory.fileno(), size, at)
            except (OSError, OverflowError):
                return b""

        words = enumerate(struct.iter_unpack("Q", read(address, _DEVICE_BYTES)))
        whole = name + b"\0"
        return [address + 8 * i for i, (word,) in words if read(word, len(whole)) == whole]
