"""A workload's inputs: numbers, fills, tensor files, and recipes that only a worker can follow."""

import math
import random
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kbench.model.case import FILE, Fill, Input, TensorFile, default_seed
from kbench.model.definitions import Definition, InputSource
from kbench.model.dtypes import DType
from kbench.model.tensor_files import UnreadableFile, read_header
from kbench.spec.nodes import Invalid
from kbench.spec.problem_sets.workloads import Written

_RANDOM = InputSource(type="random")
_LFS_POINTER = b"version https://git-lfs"
_INTEGER_BOUND = 1024

# SOL-ExecBench draws a float tensor by its name. The first rule that fits holds.
_BY_NAME = {
    "ones": r".*norm\d*_weight",
    "zeros": r".*norm\d*_bias",
    "causal_mask": None,
    "coin": r"(x|text|aspect_ratio|drop|attention)_mask",
    "cos": r"cos|cos_cached|rope_cos",
    "sin": r"sin|sin_cached|rope_sin",
    "positive": r"(.*_)?(rstd|std|var)\d*|variance\d*|.*_variance",
    "falling": r"A_cumsum",
    "decay": r"A|A_log|g",
    "softmax": r"(attn|attention|routing)_weights",
    "fan_in": r"(weight|.*_(weights?|projs?|weight_matrix))\d*",
}
_DECAYS = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "g": (-5.0, 0.0)}
_COIN_WORDS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")


class Inputs:
    """Gathers one workload's inputs. `lacking` says which tensor file is not there, if any."""

    def __init__(
        self, definition: Definition, written: Written, home: tuple[Path, Mapping[Path, Path]]
    ) -> None:
        self.tensors: list[Input] = []
        self.numbers: dict[str, Any] = {}
        self.recipes: dict[str, tuple[str, tuple[int, ...], str]] = {}
        self.lacking = ""
        self._definition = definition
        self._written = written
        self._file, self._originals = home

    def add(self, name: str, shape: tuple[int, ...], dtype: DType) -> None:
        source = self._written.entry.inputs.get(name, _RANDOM)
        if source.type == "scalar":
            self.numbers[name] = source.value
        elif source.type == "safetensors":
            self._add_file(name, shape, dtype, source)
        elif source.type == "custom":
            if not self._definition.custom_inputs_entrypoint:
                lacks = f"{self._definition.name} has no `custom_inputs_entrypoint`"
                raise Invalid(self._written.place, f"{name} is `custom`, but {lacks}")
            self.recipes[name] = "custom", shape, dtype.name
        elif self._definition.inputs[name].shape is None:
            self.numbers[name] = _random_number(name, dtype)
        elif isinstance(fill := self._random(name, shape, dtype), Fill):
            self.tensors.append(Input(name, shape, dtype, fill))
        else:
            self.recipes[name] = fill, shape, dtype.name

    def _random(self, name: str, shape: tuple[int, ...], dtype: DType) -> Fill | str:
        """A fill, or else the name of a recipe."""
        seed, scale = default_seed(name), 1.0
        if dtype.kind in ("int", "uint", "bool"):
            return Fill("randint", dict(zip(("low", "high"), _range(dtype), strict=True)), seed)
        if dtype.size == 1 and dtype.is_inexact:
            return "clamped"
        if self._written.definition is None and dtype.is_inexact:
            rule = _rule(name, shape, (self._definition.inputs[name].description or "").lower())
            if rule == "decay":
                return Fill("uniform", dict(zip(("low", "high"), _DECAYS[name], strict=True)), seed)
            if rule == "fan_in":
                scale = 1 / math.sqrt(shape[-1] or 1)
            elif rule:
                return rule
        return Fill("normal", {"offset": 0.0, "scale": scale}, seed)

    def _add_file(
        self, name: str, shape: tuple[int, ...], dtype: DType, source: InputSource
    ) -> None:
        written, place = str(source.path), self._written.place
        path = next((each for each in self._places(written) if each.is_file()), None)
        if path is None:
            self.lacking = "its tensor files are not here; fetch the data set's blob/ folder"
            return
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                self.lacking = "its tensor files are Git LFS pointers; run `git lfs pull`"
                return
        try:
            header = read_header(path, source.tensor_key)
        except UnreadableFile as error:
            raise Invalid(place, f"for {name}, {error}") from None
        if misfit := header and header.misfit(path, shape, dtype):
            raise Invalid(place, f"for {name}, {misfit}")
        fill = Fill(FILE, file=TensorFile(written, source.tensor_key, path))
        self.tensors.append(Input(name, shape, dtype, fill))

    def _places(self, written: str) -> Iterator[Path]:
        """A path starts at the data set's root, which is somewhere above its files."""
        starts = [Path(self._written.place.origin).resolve(), self._file]
        for copy, original in self._originals.items():
            starts += [original / s.relative_to(copy) for s in starts[:2] if s.is_relative_to(copy)]
        folders = [*(folder for start in starts for folder in start.parents), Path.cwd()]
        # SOL-ExecBench also tries a path without its leading folders.
        parts = Path(written).parts
        tails = range(len(parts) if self._written.definition is None else 1)
        return (folder.joinpath(*parts[first:]) for first in tails for folder in folders)


def _rule(name: str, shape: tuple[int, ...], description: str) -> str | None:
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    is_mask = name in ("attention_mask", "causal_mask")
    is_mask |= "attention mask" in description and "causal" in description
    otherwise = {
        "causal_mask": is_square and is_mask,
        "coin": name.endswith("_mask") and any(word in description for word in _COIN_WORDS),
        "softmax": "softmax" in description and "output" in description,
    }
    for rule, pattern in _BY_NAME.items():
        if otherwise.get(rule) or (pattern and re.fullmatch(pattern, name)):
            return None if rule == "fan_in" and len(shape) < 2 else rule
    return None


def _range(dtype: DType) -> tuple[int, int]:
    low, high = dtype.limits
    return int(max(low, -_INTEGER_BOUND)), int(min(high, _INTEGER_BOUND - 1))


def _random_number(name: str, dtype: DType) -> float:
    draws = random.Random(default_seed(name))
    if dtype.kind in ("int", "uint", "bool"):
        number = draws.randint(*_range(dtype))
        return bool(number) if dtype.kind == "bool" else number
    return round(draws.gauss(), 3)
