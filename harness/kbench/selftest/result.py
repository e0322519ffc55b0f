"""What the self-test found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kbench.environment import Environment


@dataclass(frozen=True)
class Finding:
    status: Literal["passed", "failed", "skipped"]
    summary: str  # the figure, or why there is none
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class SelfTest:
    version: str
    environment: Environment
    passed: bool  # no check failed
    seconds: float
    checks: Mapping[str, Finding]
