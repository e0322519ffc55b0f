"""The parameters that a tensor gives its `dist` or `data`, read on demand."""

import math
from dataclasses import dataclass
from fractions import Fraction

from kbench.model.case import SAFE_INTEGER, default_seed
from kbench.model.dtypes import DType
from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.nodes import Invalid, Node
from kbench.spec.scope import Scope


@dataclass(frozen=True)
class FillRequest:
    name: str
    dtype: DType
    numel: int
    kind: str
    node: Node
    given: Fields
    scope: Scope
    published: str | None  # Nodes of this origin are from a bench.json, and not borrowed by it.

    def need(self, key: str) -> Node:
        return fields.required(self.given, key, self.node, f"`{self.kind}`")

    def real(self, key: str, default: float, lowest: float = -math.inf) -> int | float:
        node = self.given.get(key)
        return default if node is None else self.scope.finite(node, f"`{key}`", lowest)

    def whole(self, key: str, default: int, lowest: float = -math.inf) -> int:
        node = self.given.get(key)
        return default if node is None else self.scope.integer(node, f"`{key}`", lowest)

    def seed(self) -> int:
        if "seed" not in self.given:
            return default_seed(self.name)
        seed = self.scope.integer(self.given["seed"], "`seed`", 0)
        if seed > SAFE_INTEGER:
            raise Invalid(self.given["seed"], "`seed` must be below 2**53")
        return seed

    def check_range(self, low: int | float | Fraction, high: int | float | Fraction) -> None:
        lowest, highest = self.dtype.limits
        if low < lowest or high > highest:
            limits = f"{self.dtype.name}, which holds {lowest} to {highest}"
            raise Invalid(self.node, f"the values of this `{self.kind}` do not fit {limits}")
