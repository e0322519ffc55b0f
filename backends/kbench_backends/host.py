"""The processor, its memory and its C runtime."""

import contextlib
import ctypes
import hashlib
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_libc = ctypes.CDLL(None)
_malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", _libc))
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", _libc))
_SLIVER_SIZES = range(24, 128, 16)
_CACHED_PER_SIZE = 7
_LARGEST_KEPT_BYTES = (32 << 20) - (64 << 10)
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_PERTURB = -1, -4, -6
_OMP_PAUSE_SOFT = 1
_CGROUP = Path("/sys/fs/cgroup")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def identity() -> str:
    """Name this set of cores, so that runs on the same cores take turns."""
    return f"cpu-{hashlib.sha256(str(cores()).encode()).hexdigest()[:8]}"


def processor() -> tuple[str, str]:
    """Return the processor's vendor and product."""
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", read(Path("/proc/cpuinfo")), re.MULTILINE))
    vendors = {"GenuineIntel": "intel", "AuthenticAMD": "amd"}
    product = fields.get("model name") or f"{platform.machine()} processor"
    return vendors.get(fields.get("vendor_id", ""), "unknown"), " ".join(product.split())


def last_level_cache_bytes() -> int | None:
    """Sum the last-level caches of this process's cores, which need not share one."""
    caches: dict[tuple[int, str], int] = {}
    for core in cores():
        for index in Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*"):
            with contextlib.suppress(ValueError):
                key = int(read(index / "level")), read(index / "shared_cpu_list")
                caches[key] = int(read(index / "size").removesuffix("K")) << 10
    last = max((level for level, _ in caches), default=0)
    return sum(size for (level, _), size in caches.items() if level == last) or None


def control_groups() -> list[Path]:
    """This process's control group and those above it, any of which may limit it."""
    own = _CGROUP / read(Path("/proc/self/cgroup")).rpartition("0::/")[2]
    return [own, *own.parents]


def available_bytes() -> int:
    """What the system has free, or this process's control group if that is less."""
    free = [int(psutil.virtual_memory().available)]
    for group in control_groups():
        with contextlib.suppress(ValueError, IndexError):
            anonymous = re.findall(r"^anon (\d+)", read(group / "memory.stat"), re.MULTILINE)
            free.append(int(read(group / "memory.max")) - int(anonymous[0]))
    return min(free)


def keep_freed_memory() -> None:
    """Stop malloc from unmapping memory, so that a sample does not measure page faults."""
    _mallopt(_M_MMAP_MAX, 0)
    _mallopt(_M_TRIM_THRESHOLD, -1)


def reuse_freed_memory() -> None:
    """As near to `keep_freed_memory` as a process gets with no setting, which cannot be undone.

    Once glibc has seen a block freed, it keeps later ones up to that size, which is capped.
    """
    _free(_malloc(_LARGEST_KEPT_BYTES))


def join_freed_memory() -> None:
    """Let freed tensors' memory be used again, so that the heap does not grow with each sample.

    Aligning a block leaves slivers beside it, which glibc keeps in a cache for each size. Without
    them the block is too small to be aligned again. A sliver that finds the cache full rejoins it.
    """
    for size in _SLIVER_SIZES:
        held = [_malloc(size) for _ in range(2 * _CACHED_PER_SIZE)]
        for address in reversed(held):
            _free(address)


def return_freed_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


@contextlib.contextmanager
def poisoning_malloc() -> Iterator[None]:
    _mallopt(_M_PERTURB, 0x100)  # New memory gets the complement of the low byte, 0xFF.
    try:
        yield
    finally:
        _mallopt(_M_PERTURB, 0)


def stop_openmp_threads() -> None:
    """Stop OpenMP's threads, which spin for milliseconds after an op. The next op restarts them."""
    if hasattr(_libc, "omp_pause_resource_all"):
        _libc.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _mallopt(option: int, value: int) -> None:
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(option, value)


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
