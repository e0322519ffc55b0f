"""Order statistics of errors among elements of like size, from histograms in place of a sort.

A float's leading bits are its logarithm, so a shift is all that binning takes.
"""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import torch

from kbench.engine.inputs.tensors import as_bits, as_plain
from kbench.model.memory import CHECK_CHUNK, CPU_CHUNK

Table = npt.NDArray[np.float64]
Ranks = npt.NDArray[np.int64]

BAND_RATIO = 4
_BAND_SHIFT = 1  # Dropping the exponent's last bit makes a band span a factor of 4.
_BIN_SHIFT = -2  # Keeping two bits of the fraction makes four bins to a factor of 2.
_FRACTION_BITS = {torch.float32: 23, torch.float64: 52}


def chunks(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Yield pieces that keep temporaries small. They fit a CPU's cache; a GPU gets few."""
    if tensors[0].numel():
        size = CPU_CHUNK if tensors[0].device.type == "cpu" else CHECK_CHUNK
        yield from zip(*(as_plain(t).reshape(-1).split(size) for t in tensors), strict=True)


def magnitudes(values: torch.Tensor) -> torch.Tensor:
    """What is not finite has no size: it is compared for equality alone."""
    return values.abs().nan_to_num_(0.0, 0.0)


class Bands:
    """The elements of a float32 or float64 tensor, grouped by magnitude. Band 0 holds the zeros."""

    def __init__(self, values: torch.Tensor) -> None:
        self.dtype, self.device = values.dtype, values.device
        counts = torch.zeros(_key_count(self.dtype, _BAND_SHIFT), dtype=torch.int64, device="cpu")
        for (part,) in chunks(values):
            counts += _keys(magnitudes(part), _BAND_SHIFT).bincount(minlength=len(counts)).cpu()
        kept = counts.numpy() > 0
        kept[0] = True
        self.keys: Ranks = np.flatnonzero(kept)
        self.sizes: Ranks = counts.numpy()[kept]
        self.ceilings = _lower_edges(self.keys + 1, self.dtype, _BAND_SHIFT)

    def keys_of(self, magnitude: torch.Tensor) -> torch.Tensor:
        return _keys(magnitude, _BAND_SHIFT)

    def by_key(self, each_band: Table) -> torch.Tensor:
        """A figure for each band, as a tensor that `keys_of` can index."""
        spread = np.zeros(self.keys[-1] + 1)
        spread[self.keys] = each_band
        return torch.from_numpy(spread).to(self.device, self.dtype)

    def typical(self, share: float) -> float:
        """A magnitude that this share of the elements other than zero stay under."""
        below = self.sizes[1:].cumsum()
        return self.ceilings[1 + below.searchsorted(share * below[-1])] if len(below) else 0.0


class Histogram:
    """How many errors of each size every band has."""

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        self._width = _key_count(bands.dtype, _BIN_SHIFT)
        # The rows run from the least key other than 0 to the greatest, so no lookup is needed.
        self._skipped = int(bands.keys[1]) - 1 if len(bands.keys) > 1 else 0
        self._rows = (bands.keys - self._skipped).clip(0)
        cells = (int(self._rows[-1]) + 1) * self._width
        self._counts = torch.zeros(cells, dtype=torch.int64, device=bands.device)

    def add(self, keys: torch.Tensor, errors: torch.Tensor) -> None:
        """The errors must be finite. Even a zero loses its sign, which would make a wild key."""
        rows = (keys - self._skipped).relu_()
        cells = _keys(errors.abs(), _BIN_SHIFT).add_(rows, alpha=self._width)
        self._counts += cells.bincount(minlength=len(self._counts))

    def largest(self, ranks: Ranks, *, round_up: bool) -> Table:
        """For each band and each rank k, the kth largest error. Beyond the last it is 0."""
        return self._ranked(self._by_band(), ranks, round_up)

    def variety(self) -> int:
        """How many different sizes of error there are. Copies of one value add none."""
        return int(self._counts.view(-1, self._width)[:, 1:].count_nonzero())

    def median(self) -> float:
        """The median of all the bands together."""
        counts = self._by_band().sum(0, keepdims=True)
        return float(self._ranked(counts, counts.sum(1) // 2 + 1, round_up=True)[0, 0])

    def _by_band(self) -> Ranks:
        counts: Ranks = self._counts.cpu().numpy().reshape(-1, self._width)[self._rows]
        return counts

    def _ranked(self, counts: Ranks, ranks: Ranks, round_up: bool) -> Table:
        from_the_top = counts[:, ::-1].cumsum(1)
        bins = self._width - 1 - np.stack([row.searchsorted(ranks) for row in from_the_top])
        edges = _lower_edges(bins.clip(0) + round_up, self._bands.dtype, _BIN_SHIFT)
        return np.where(bins > 0, edges, 0.0)


def _keys(magnitude: torch.Tensor, shift: int) -> torch.Tensor:
    return as_bits(magnitude) >> (_FRACTION_BITS[magnitude.dtype] + shift)


def _key_count(dtype: torch.dtype, shift: int) -> int:
    return 1 << (8 * dtype.itemsize - 1 - _FRACTION_BITS[dtype] - shift)


def _lower_edges(keys: Ranks, dtype: torch.dtype, shift: int) -> Table:
    """The least value that has each key, or the largest float where that would not be finite."""
    bits = keys.astype(f"u{dtype.itemsize}") << (_FRACTION_BITS[dtype] + shift)
    largest = np.array(torch.finfo(dtype).max, f"f{dtype.itemsize}")
    edges: Table = np.minimum(bits, largest.view(bits.dtype)).view(largest.dtype).astype(float)
    return edges
