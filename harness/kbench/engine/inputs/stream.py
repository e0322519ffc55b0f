"""Random bits as a function of a seed and an index: SplitMix64, in wrapping int64 arithmetic."""

import hashlib

import torch

_GAMMA = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31


def signed(value: int, bits: int = 64) -> int:
    """The signed integer with the same low bits."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


class BitStream:
    """The words of one seed. Any stretch of them can be had without those before it."""

    def __init__(self, seed: int, index: torch.Tensor) -> None:
        """`index` counts up from 0, as far as the longest stretch that will be asked for."""
        self._seed = seed
        self._steps = index * signed(_GAMMA)

    def words(self, start: int, count: int, attempt: int = 0) -> torch.Tensor:
        """Return `count` words of 64 bits. Every `attempt` is a stream of its own."""
        # Hashing the seed keeps the streams of neighbouring seeds far apart.
        digest = hashlib.sha256(f"{self._seed}/{attempt}".encode()).digest()
        state = self._steps[:count] + signed(int.from_bytes(digest[:8]) + start * _GAMMA)
        scratch = torch.empty_like(state)
        for shift, multiplier in _ROUNDS:
            _xor_shift(state, shift, scratch).mul_(signed(multiplier))
        return _xor_shift(state, _LAST_SHIFT, scratch)

    def pieces(self, start: int, count: int, dtype: torch.dtype) -> torch.Tensor:
        """The same bytes as narrower integers. `start` must fall on a word."""
        per_word = 8 // dtype.itemsize
        return self.words(start // per_word, -(-count // per_word)).view(dtype)[:count]


def _xor_shift(state: torch.Tensor, shift: int, scratch: torch.Tensor) -> torch.Tensor:
    torch.bitwise_right_shift(state, shift, out=scratch)
    # Torch shifts the sign in, so mask it off.
    return state.bitwise_xor_(scratch.bitwise_and_((1 << (64 - shift)) - 1))
