"""The sets of input values that a case is checked on."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

from kbench.engine.inputs.generate import generate
from kbench.engine.inputs.supplied import jitter
from kbench.model.case import SUPPLIED, Fill, Input

Values = dict[str, torch.Tensor]

_SHIFT = 0.5  # A shifted input has a mean of this many standard deviations.
_SHRINK = 2.0**-8
_GROWTH = 4.0


def centred(inputs: Sequence[Input]) -> list[Input]:
    """Normal values about zero for the uniform inputs, whose narrow range can hide a fault."""
    redrawn = []
    for tensor in _random_floats(inputs):
        if tensor.fill.generator == "uniform":
            normal = Fill("normal", {"offset": 0.0, "scale": _size(tensor)}, tensor.fill.seed)
            redrawn.append(replace(tensor, fill=normal))
    return redrawn


def shifted(inputs: Sequence[Input]) -> list[Input]:
    """The normal inputs whose mean is next to nothing, with one that cannot be overlooked."""
    redrawn = []
    for tensor in _random_floats(inputs):
        fill = tensor.fill
        if fill.generator == "normal":
            offset = _SHIFT * abs(fill.parameters["scale"])
            if abs(fill.parameters["offset"]) < offset:
                parameters = {**fill.parameters, "offset": offset}
                redrawn.append(replace(tensor, fill=replace(fill, parameters=parameters)))
    return redrawn


def rescaled(inputs: Sequence[Input], dominant: Collection[str]) -> Iterator[list[Input]]:
    """The random floats at other means and scales. `dominant` inputs drown the others' effect."""
    floats = [tensor for tensor in _random_floats(inputs) if _size(tensor)]
    yield [_scaled(tensor, _SHRINK) for tensor in floats if tensor.name in dominant]
    moved = {tensor.name: tensor for tensor in (*floats, *shifted(floats))}.values()
    for size in (_GROWTH, 1 / _GROWTH):
        yield [_scaled(tensor, size / _size(tensor)) for tensor in moved]


def _random_floats(inputs: Sequence[Input]) -> list[Input]:
    drawn = (tensor for tensor in inputs if tensor.fill.generator in ("normal", "uniform"))
    return [tensor for tensor in drawn if tensor.vary and tensor.dtype.is_inexact]


def _size(tensor: Input) -> float:
    return max(map(abs, tensor.fill.parameters.values()))


def _scaled(tensor: Input, factor: float) -> Input:
    parameters = {name: value * factor for name, value in tensor.fill.parameters.items()}
    return replace(tensor, fill=replace(tensor.fill, parameters=parameters))


def fresh(inputs: Sequence[Input], *, floats_only: bool = False) -> list[Input]:
    """The random and the measured inputs, under seeds that no kernel can have seen."""
    return [
        replace(tensor, fill=replace(tensor.fill, seed=secrets.randbits(53)))
        for tensor in inputs
        if tensor.vary
        and tensor.numel
        and (tensor.fill.seed is not None or tensor.fill.measured)
        and (tensor.dtype.is_inexact or not floats_only)
    ]


def live(inputs: Sequence[Input]) -> list[Input]:
    """The inputs that can change without a set-up having to run again."""
    return [tensor for tensor in inputs if not tensor.static]


def draw(inputs: Sequence[Input], device: str, supplied: Values | None = None) -> Values:
    """An input that was `supplied` gets values near those."""
    return {
        tensor.name: jitter(tensor, supplied[tensor.name])
        if supplied and tensor.fill.generator in SUPPLIED
        else generate(tensor, device)
        for tensor in inputs
    }
