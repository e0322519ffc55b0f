"""The architectures that can be compiled for without one at hand."""

# ruff: noqa: E501  (the table below reads best with a line per device)

from dataclasses import dataclass

_KIB, _MIB, _GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True)
class Target:
    """An architecture, with the figures of one well-known device for launchers that ask."""

    name: str
    product: str
    capability: tuple[int, int]
    warp_size: int
    shared_bytes: int  # One block can have at most this much.
    shared_bytes_per_processor: int
    processors: int
    l2_bytes: int
    memory_bytes: int
    registers_per_block: int = 65536
    threads_per_block: int = 1024
    threads_per_processor: int = 2048

    @property
    def is_amd(self) -> bool:
        return is_amd(self.name)

    @property
    def default_shared_bytes(self) -> int:
        """What a block can have without opting in to more."""
        return self.shared_bytes if self.is_amd else 48 * _KIB


def is_amd(architecture: str) -> bool:
    return architecture.startswith("gfx")


TARGETS = {
    target.name: target
    for target in (
        Target("sm_80", "NVIDIA A100", (8, 0), 32, 163 * _KIB, 164 * _KIB, 108, 40 * _MIB, 80 * _GIB),
        Target("sm_90", "NVIDIA H100", (9, 0), 32, 227 * _KIB, 228 * _KIB, 132, 50 * _MIB, 80 * _GIB),
        Target("sm_100", "NVIDIA B200", (10, 0), 32, 227 * _KIB, 228 * _KIB, 148, 126 * _MIB, 180 * _GIB),
        Target("gfx90a", "AMD MI210", (9, 0), 64, 64 * _KIB, 64 * _KIB, 104, 8 * _MIB, 64 * _GIB),
        Target("gfx942", "AMD MI300X", (9, 4), 64, 64 * _KIB, 64 * _KIB, 304, 4 * _MIB, 192 * _GIB),
        Target("gfx1100", "AMD RX 7900 XTX", (11, 0), 32, 64 * _KIB, 64 * _KIB, 48, 6 * _MIB, 24 * _GIB),
    )
}  # fmt: skip
