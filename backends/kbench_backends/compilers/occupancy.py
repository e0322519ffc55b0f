"""How many blocks of a kernel one processor can hold at once. This is arithmetic alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from kbench.model.outcome import Occupancy

_KIB = 1 << 10
_THREADS_PER_BLOCK = 1024

_WARP = 32
_PARTITIONS = 4  # An SM has four, and a warp's registers all lie in one of them.
_REGISTERS_PER_LANE = 512  # A partition has 16,384, for 32 lanes.
_REGISTER_STEP = 8
_BARRIERS_PER_BLOCK = 16

_SCALAR_REGISTERS = 800  # A SIMD of CDNA has this many. On RDNA, every wave has a full set.
_SCALAR_STEP = 16
_TRAP_REGISTERS = 16  # ROCm's trap handler takes these from every wave.


@dataclass(frozen=True)
class Sm:
    """The limits of one of NVIDIA's multiprocessors."""

    warps: int
    blocks: int
    shared_bytes: int
    barriers: int | None = None  # They limit nothing before sm_90.
    shared_step: int = 128
    reserved_bytes: int = _KIB  # The driver adds this much shared memory to every block.


@dataclass(frozen=True)
class Cu:
    """The limits of one of AMD's compute units. Registers are those of a lane of a wave64."""

    simds: int
    waves_per_simd: int
    registers: int  # On CDNA, accumulation registers come from the same file.
    register_step: int
    shared_step: int
    shared_bytes: int = 64 * _KIB
    barriers: int = 16
    shares_scalar_registers: bool = False


SMS = {
    "sm_70": Sm(64, 32, 96 * _KIB, shared_step=256, reserved_bytes=0),
    "sm_75": Sm(32, 16, 64 * _KIB, shared_step=256, reserved_bytes=0),
    "sm_80": Sm(64, 32, 164 * _KIB),
    "sm_86": Sm(48, 16, 100 * _KIB),
    "sm_87": Sm(48, 16, 164 * _KIB),
    "sm_89": Sm(48, 24, 100 * _KIB),
    "sm_90": Sm(64, 32, 228 * _KIB, barriers=64),
    "sm_100": Sm(64, 32, 228 * _KIB, barriers=64),
    "sm_120": Sm(48, 24, 100 * _KIB, barriers=24),
    "sm_121": Sm(48, 24, 100 * _KIB, barriers=24),
}
_CDNA = Cu(4, 8, 512, 8, shared_step=512, shares_scalar_registers=True)
_RDNA = Cu(2, 16, 512, 8, shared_step=_KIB)
_LARGE_RDNA = Cu(2, 16, 768, 12, shared_step=_KIB)
CUS = {
    "gfx90a": _CDNA,
    "gfx942": _CDNA,
    "gfx950": Cu(4, 8, 512, 8, 1280, shared_bytes=160 * _KIB, shares_scalar_registers=True),
    **dict.fromkeys(("gfx1030", "gfx1102"), _RDNA),
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"), _LARGE_RDNA),
}


def on_nvidia(
    sm: Sm, threads: int, registers: int, shared_bytes: int, barriers: int | None
) -> Occupancy | None:
    """The occupancy, or None if the number of barriers is unknown and could lower it."""
    warps = _steps(threads, _WARP)
    limits = {
        "warps": sm.warps // warps if threads <= _THREADS_PER_BLOCK else 0,
        "blocks": sm.blocks,
    }
    if registers:
        fitting = _fit(_REGISTERS_PER_LANE, registers, _REGISTER_STEP)
        limits["registers"] = _PARTITIONS * fitting // warps
    if taken := shared_bytes + sm.reserved_bytes:
        limits["shared_memory"] = _fit(sm.shared_bytes, taken, sm.shared_step)
    if sm.barriers and barriers:
        limits["barriers"] = sm.barriers // barriers
    blocks, limited_by = _least(limits)
    if sm.barriers and barriers is None and blocks > sm.barriers // _BARRIERS_PER_BLOCK:
        return None
    return Occupancy("SM", blocks, blocks * warps, blocks * warps / sm.warps, limited_by)


def on_amd(
    cu: Cu,
    threads: int,
    registers: int,
    scalar_registers: int,
    shared_bytes: int,
    *,
    wave_size: int,
    is_wgp: bool,
) -> Occupancy:
    """In WGP mode a block may spread over a pair of compute units, so the pair is the unit."""
    units = 2 if is_wgp else 1
    simds, waves = units * cu.simds, _steps(threads, wave_size)
    slots = simds * cu.waves_per_simd
    scale = 64 // wave_size  # A register of a wave32 takes half the room.
    fitting = _fit(scale * cu.registers, max(registers, 1), scale * cu.register_step)
    limits = {
        "warps": slots // waves if threads <= _THREADS_PER_BLOCK else 0,
        "registers": simds * fitting // waves,
    }
    if cu.shares_scalar_registers:
        fitting = _fit(_SCALAR_REGISTERS, scalar_registers + _TRAP_REGISTERS, _SCALAR_STEP)
        limits["scalar_registers"] = simds * fitting // waves
    if shared_bytes > cu.shared_bytes:  # Even in a pair, a block can address only one unit's.
        limits["shared_memory"] = 0
    elif shared_bytes:
        limits["shared_memory"] = _fit(units * cu.shared_bytes, shared_bytes, cu.shared_step)
    if waves > 1:  # Such a block is given a barrier, whether it uses one or not.
        limits["barriers"] = units * cu.barriers
    blocks, limited_by = _least(limits)
    resident = blocks * waves
    unit = "WGP" if is_wgp else "CU"
    return Occupancy(unit, blocks, resident, resident / slots, limited_by, _steps(resident, simds))


def _least(limits: Mapping[str, int]) -> tuple[int, tuple[str, ...]]:
    """The fewest blocks that a resource allows, and every resource that allows no more."""
    blocks = min(limits.values())
    return blocks, tuple(sorted(name for name, limit in limits.items() if limit == blocks))


def _fit(capacity: int, size: int, step: int) -> int:
    """How many allocations of this size fit, when each is rounded up to a whole step."""
    return capacity // (step * _steps(size, step))


def _steps(size: int, step: int) -> int:
    return -(-size // step)
