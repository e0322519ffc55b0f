"""A case's `generate`: a function that makes its inputs."""

import secrets
from typing import Any, NamedTuple

import numpy as np
import torch

from kbench import heartbeat
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.supplied import describe, values_of
from kbench.engine.inputs.tensors import same_bits
from kbench.engine.seeding import seeded
from kbench.model.binding import bind_generate
from kbench.model.case import GENERATED, Case
from kbench.model.outcome import Failure
from kbench.worker.functions import Functions

_ATTEMPTS = 4


class Generated(NamedTuple):
    tensors: dict[str, torch.Tensor]
    attrs: dict[str, Any]


class Generator:
    """Whatever goes wrong raises `Failure`."""

    def __init__(self, case: Case, functions: Functions) -> None:
        assert case.generate
        self._case = case
        self._label = case.generate.label
        try:
            self._loaded = functions.load(case.generate)
        except Failure as failure:
            raise Failure("invalid_reference", f"`generate` does not load: {failure}") from None
        self._arguments = bind_generate(self._loaded.function, case.variables, self._label)

    def __call__(self, seed: int = 0) -> Generated:
        heartbeat.beat("running `generate`")
        try:
            with self._loaded.context.active(), seeded(seed):
                returned = self._loaded.function(**self._arguments)
        except Failure as failure:
            if failure.status in ("skipped", "resource_exceeded"):
                raise
            raise self._fault(f"failed: {failure.reason}") from None
        if not isinstance(returned, dict):
            raise self._fault(f"returned a {type(returned).__name__}, not a dict by name")
        found = Generated({}, {})
        for name, value in returned.items():
            if not (isinstance(name, str) and name.isidentifier()):
                raise self._fault(f"returned the key {name!r}, which cannot name a parameter")
            if isinstance(value, torch.Tensor | np.ndarray):
                found.tensors[name] = torch.as_tensor(value)
            else:
                found.attrs[name] = self._plain(name, value)
        return found

    def repeatable(self) -> Generated:
        """The case's own values, which every worker must be able to make again."""
        first, second = self(), self()
        differing = [name for name in first.attrs if first.attrs[name] != second.attrs.get(name)]
        for name, tensor in first.tensors.items():
            other = second.tensors.get(name)
            if other is None or not same_bits(values_of(tensor, "cpu"), values_of(other, "cpu")):
                differing.append(name)
        if differing:
            raise self._fault(
                f"gives another {differing[0]} each time under one seed; fill every element, and "
                "draw from the global generator of torch, NumPy or Python"
            )
        return first

    def fresh(self, known: Values, device: str) -> Values:
        """Unseen values that fit the same buffers. There are none if seeds change shapes."""
        specs = [spec for spec in self._case.inputs if spec.fill.generator == GENERATED]
        for _ in range(_ATTEMPTS):
            tensors, attrs = self(secrets.randbits(32))
            if any(self._case.attrs.get(name) != value for name, value in attrs.items()):
                continue
            layouts = {name: describe(name, tensor, GENERATED) for name, tensor in tensors.items()}
            if all(
                (new := layouts.get(spec.name))
                and (new.shape, new.dtype, new.strides) == (spec.shape, spec.dtype, spec.strides)
                for spec in specs
            ):
                values = {s.name: values_of(tensors[s.name], device) for s in specs if s.vary}
                return {
                    n: tensor for n, tensor in values.items() if not same_bits(tensor, known[n])
                }
        return {}

    def _plain(self, name: str, value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, list | tuple):
            return [self._plain(name, item) for item in value]
        if not isinstance(value, int | float | str | None):
            raise self._fault(
                f"returned a {type(value).__name__} as {name}, not a tensor or number"
            )
        return value

    def _fault(self, problem: str) -> Failure:
        return Failure("invalid_reference", f"`generate` ({self._label}) {problem}")
