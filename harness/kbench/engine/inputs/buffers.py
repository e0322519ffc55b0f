"""Tensors with a guard band on either side."""

import math

import torch

from kbench.engine.inputs.bits import same_bits

BAND_BYTES = 4096
_ALIGNMENT = 512  # CUDA's allocator aligns to this too.
# A stray read of an input meets NaN. Writable buffers get another pattern, because a copy that
# overruns both buffers would otherwise leave the band unchanged.
_READ_ONLY, _WRITABLE = 0xFF, 0xA5

_patterns: dict[tuple[str, int], torch.Tensor] = {}


class GuardedBuffer:
    def __init__(
        self, shape: tuple[int, ...], dtype: torch.dtype, device: str, *, writable: bool
    ) -> None:
        nbytes = math.prod(shape) * dtype.itemsize
        total = nbytes + 2 * BAND_BYTES
        block = torch.empty(total + _ALIGNMENT, dtype=torch.uint8, device=device)
        start = -block.data_ptr() % _ALIGNMENT
        self.raw = block[start : start + total]
        self.tensor = self.raw[BAND_BYTES : BAND_BYTES + nbytes].view(dtype).view(shape)
        self._bands = {"start": self.raw[:BAND_BYTES], "end": self.raw[BAND_BYTES + nbytes :]}
        key = (device, _WRITABLE if writable else _READ_ONLY)
        if key not in _patterns:
            _patterns[key] = torch.full((BAND_BYTES,), key[1], dtype=torch.uint8, device=device)
        self._pattern = _patterns[key]
        for band in self._bands.values():
            band.copy_(self._pattern)

    def overrun(self) -> str | None:
        """The side, `start` or `end`, that something wrote beyond."""
        sides = (side for side, band in self._bands.items() if not same_bits(band, self._pattern))
        return next(sides, None)
