"""The sets of input values that a case is checked on."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

import torch

from kbench.engine.inputs.generate import generate
from kbench.model.case import Fill, Input

Values = dict[str, torch.Tensor]


def centred(inputs: Sequence[Input]) -> list[Input]:
    """Normal values about zero for the uniform inputs, whose narrow range can hide a fault."""
    redrawn = []
    for tensor in inputs:
        fill = tensor.fill
        if tensor.vary and fill.generator == "uniform" and tensor.dtype.kind == "float":
            scale = max(abs(fill.parameters["low"]), abs(fill.parameters["high"]))
            normal = Fill("normal", {"offset": 0.0, "scale": scale}, fill.seed)
            redrawn.append(replace(tensor, fill=normal))
    return redrawn


def fresh(inputs: Sequence[Input], *, floats_only: bool = False) -> list[Input]:
    """The random inputs, under seeds that no kernel can have seen."""
    return [
        replace(tensor, fill=replace(tensor.fill, seed=secrets.randbits(53)))
        for tensor in inputs
        if tensor.vary
        and tensor.numel
        and tensor.fill.seed is not None
        and (tensor.dtype.kind == "float" or not floats_only)
    ]


def draw(inputs: Sequence[Input], device: str) -> Values:
    return {tensor.name: generate(tensor, device) for tensor in inputs}
