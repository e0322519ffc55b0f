"""An input's values: the same bytes on any device, with any number of threads, in any release.

Each element depends only on the fill and on its own index, through integer and exactly rounded
steps. Changing a single byte of any result means raising `model.case.GENERATOR_VERSION`.
"""

from collections.abc import Callable
from dataclasses import replace

import torch

from kbench.engine.inputs.elementary import phase_step, sine, standard_normal
from kbench.engine.inputs.rounding import as_codes, encode, inner_bounds, store
from kbench.engine.inputs.stream import BitStream, signed
from kbench.engine.inputs.tensors import INTEGERS, copy_of, torch_dtype, without_repeats
from kbench.model.case import Input
from kbench.model.dtypes import DTYPES
from kbench.model.memory import CPU_CHUNK, DRAW_CHUNK

_SIGN_BIT = -(1 << 63)
_QUARTER_TURN = 1 << 62  # A cosine is a sine that leads by this phase.

_Stretch = Callable[[int, int], torch.Tensor]  # It returns `count` elements from index `start`.


def generate(spec: Input, device: str = "cpu") -> torch.Tensor:
    """The values are contiguous. Strides only decide where a kernel finds them."""
    if spec.dtype.kind == "complex":
        flat = _complex(spec, device)
    elif spec.dtype.kind == "coded":
        flat = _coded(spec, device)
    else:
        flat = _flat(spec, device)
    return with_repeats(flat.view(torch_dtype(spec.dtype.name)).view(spec.shape), spec)


def with_repeats(values: torch.Tensor, spec: Input) -> torch.Tensor:
    """Along an axis whose stride is 0, the first element stands for all."""
    if spec.strides and 0 in spec.strides:
        return copy_of(without_repeats(values, spec.strides).expand(spec.shape))
    return values


def _flat(spec: Input, device: str) -> torch.Tensor:
    flat = torch.empty(spec.numel, dtype=INTEGERS[spec.dtype.size], device=device)
    if spec.numel and spec.fill.generator in ("constant", "values", "cycle"):
        _repeat(flat, encode(spec.fill.values or [spec.fill.parameters["value"]], spec.dtype))
    elif spec.numel and spec.fill.generator == "permutation":
        index = torch.arange(spec.numel, dtype=torch.int64, device=device)
        # SplitMix64 gives no word twice, so there are no ties for devices to break differently.
        flat.copy_(_stream(spec, index).words(0, spec.numel).argsort())
    elif spec.numel:
        _compute(flat, spec)
    return flat


def _complex(spec: Input, device: str) -> torch.Tensor:
    """Random numbers have both parts drawn. Any others are real."""
    part = spec.dtype.drawn_as
    if spec.fill.seed is not None:
        return _flat(replace(spec, shape=(2 * spec.numel,), dtype=part), device)
    real = _flat(replace(spec, dtype=part), device)
    return torch.stack([real, torch.zeros_like(real)], dim=1).view(-1)


def _coded(spec: Input, device: str) -> torch.Tensor:
    if spec.fill.generator == "uniform_bits":
        return _flat(spec, device)
    shape = (spec.numel * spec.dtype.values_per_element,)
    values = _flat(replace(spec, shape=shape, dtype=DTYPES["float32"]), device)
    return as_codes(values.view(torch.float32), spec.dtype)


def _repeat(flat: torch.Tensor, pattern: torch.Tensor) -> None:
    pattern = pattern.to(flat.device)
    rest = len(flat) % len(pattern)
    flat[: len(flat) - rest].view(-1, len(pattern)).copy_(pattern)
    flat[len(flat) - rest :].copy_(pattern[:rest])


def _compute(flat: torch.Tensor, spec: Input) -> None:
    # On a GPU a chunk has to outlast its launch.
    chunk = min(len(flat), CPU_CHUNK if flat.is_cpu else DRAW_CHUNK)
    index = torch.arange(chunk, dtype=torch.int64, device=flat.device)
    stretch = _GENERATORS[spec.fill.generator](spec, index)
    for start in range(0, len(flat), chunk):
        target = flat[start : start + chunk]
        values = stretch(start, len(target))
        if spec.fill.generator == "uniform_bits":
            target.copy_(values)
        else:
            store(target, values, spec.dtype)


def _stream(spec: Input, index: torch.Tensor) -> BitStream:
    if spec.fill.seed is None:
        raise ValueError(f"a {spec.fill.generator} fill needs a seed")
    return BitStream(spec.fill.seed, index)


def _normal(spec: Input, index: torch.Tensor) -> _Stretch:
    stream = _stream(spec, index)
    offset, scale = spec.fill.parameters["offset"], spec.fill.parameters["scale"]

    def stretch(start: int, count: int) -> torch.Tensor:
        return standard_normal(stream.pieces(start, count, torch.int32)).mul_(scale).add_(offset)

    return stretch


def _uniform(spec: Input, index: torch.Tensor) -> _Stretch:
    stream = _stream(spec, index)
    low, high = spec.fill.parameters["low"], spec.fill.parameters["high"]
    middle, step = low / 2 + high / 2, (high / 2 - low / 2) / (1 << 31)
    first, last = inner_bounds(low, high, spec.dtype)  # Rounding must not reach `high`.

    def stretch(start: int, count: int) -> torch.Tensor:
        centred = stream.pieces(start, count, torch.int32).to(torch.float64).add_(0.5)
        return centred.mul_(step).add_(middle).clamp_(first, last)

    return stretch


def _randint(spec: Input, index: torch.Tensor) -> _Stretch:
    stream = _stream(spec, index)
    low, high = int(spec.fill.parameters["low"]), int(spec.fill.parameters["high"])

    def narrow(start: int, count: int) -> torch.Tensor:
        """Take the remainder of 63 bits, whose bias is under one part in 2**31."""
        words = stream.words(start, count).bitwise_and_(~_SIGN_BIT)
        return words.remainder_(high - low + 1).add_(signed(low))

    def wide(start: int, count: int) -> torch.Tensor:
        """Draw just enough bits, and draw again wherever they are out of range."""
        mask = signed((1 << (high - low).bit_length()) - 1)
        values, attempt = stream.words(start, count).bitwise_and_(mask), 0
        # Flipping the sign bit makes the comparison unsigned.
        while (over := (values ^ _SIGN_BIT) > high - low + _SIGN_BIT).any():
            attempt += 1
            values = torch.where(over, stream.words(start, count, attempt) & mask, values)
        return values.add_(signed(low))

    return narrow if high - low < 1 << 32 else wide


def _uniform_bits(spec: Input, index: torch.Tensor) -> _Stretch:
    stream = _stream(spec, index)
    return lambda start, count: stream.pieces(start, count, INTEGERS[spec.dtype.size])


def _linear_mod(spec: Input, index: torch.Tensor) -> _Stretch:
    step, mod = int(spec.fill.parameters["step"]), int(spec.fill.parameters["mod"])
    steps = index * step + int(spec.fill.parameters.get("offset", 0))
    return lambda start, count: (steps[:count] + start * step % mod).remainder_(mod)


def _linspace(spec: Input, index: torch.Tensor) -> _Stretch:
    first, last = spec.fill.parameters["start"], spec.fill.parameters["end"]
    step = (last - first) / max(spec.numel - 1, 1)

    def stretch(start: int, count: int) -> torch.Tensor:
        values = (index[:count] + start).to(torch.float64).mul_(step).add_(first)
        if start + count == spec.numel > 1:
            values[-1] = last
        return values

    return stretch


def _wave(index: torch.Tensor, radians: float, lead: int) -> _Stretch:
    step = phase_step(radians)

    def stretch(start: int, count: int) -> torch.Tensor:
        return sine((index[:count] * signed(step)).add_(signed(start * step + lead)))

    return stretch


def _sine(spec: Input, index: torch.Tensor, lead: int = 0) -> _Stretch:
    parameters = spec.fill.parameters
    return _wave(index, parameters["step"], phase_step(parameters["start"]) + lead)


def _cosine(spec: Input, index: torch.Tensor) -> _Stretch:
    return _sine(spec, index, _QUARTER_TURN)


def _sin_cos(spec: Input, index: torch.Tensor) -> _Stretch:
    parameters = spec.fill.parameters
    sines = _wave(index, parameters["sin_step"], 0)
    cosines = _wave(index, parameters["cos_step"], _QUARTER_TURN)

    def stretch(start: int, count: int) -> torch.Tensor:
        total = sines(start, count).add_(cosines(start, count))
        return total.mul_(parameters["scale"]).add_(parameters["offset"])

    return stretch


_GENERATORS: dict[str, Callable[[Input, torch.Tensor], _Stretch]] = {
    "normal": _normal,
    "uniform": _uniform,
    "randint": _randint,
    "uniform_bits": _uniform_bits,
    "linear_mod": _linear_mod,
    "linspace": _linspace,
    "sine": _sine,
    "cosine": _cosine,
    "sin_cos": _sin_cos,
}
