"""Runs an autotuner's configurations as a GPU would, and lets the most suspect one win.

Only the winner's output reaches the checks. So on the first call the winner is the configuration
whose results are farthest from the median of all, and on the next the one farthest from that.
"""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from triton import Config
from triton.runtime import Autotuner

from kbench import heartbeat
from kbench_backends.patching import replacing

_MAX_CONFIGURATIONS = 32
_BENCH, _PRUNE = Autotuner._bench, Autotuner.prune_configs
_Memory = list[torch.Tensor]


@dataclass
class _Survey:
    suspects: list[Config]  # They take turns to win.
    accumulating: list[Config]  # Their second run gave other results than their first.


@dataclass
class History:
    """What one function's calls on one workload have found."""

    calls: int = 0
    surveys: dict[tuple[Autotuner, int], _Survey] = field(default_factory=dict)


class Tuning:
    def __init__(self) -> None:
        self.notes: list[str] = []  # They say what won in the latest call.
        self._history = History()
        self._tunings: Counter[Autotuner] = Counter()
        self._pruned: dict[Autotuner, Sequence[Config]] = {}
        self._winner: Config | None = None

    def begin_call(self, history: History) -> None:
        """Make each autotuner choose again."""
        for tuner in self._tunings:
            if isinstance(tuner.cache, dict):
                tuner.cache.clear()
        history.calls += 1
        self._history, self._tunings, self.notes = history, Counter(), []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        def prune(tuner: Autotuner, kwargs: dict[str, Any]) -> Sequence[Config]:
            self._pruned, self._winner = {tuner: _PRUNE(tuner, kwargs)}, None
            return self._pruned[tuner]

        def bench(tuner: Autotuner, /, *args: Any, config: Config, **meta: Any) -> list[float]:
            run = partial(_run, tuner, args, meta)
            if tuner not in self._pruned:  # A subclass that prunes in its own way must choose.
                run(config, 2, lambda: None)
            elif self._winner is None:
                self._winner = self._choose(tuner, run, _memory([*args, *meta.values()]))
            return [1.0 if config == self._winner else 2.0] * 3

        # The made-up times must never reach Triton's cache on disk.
        with replacing(Autotuner, prune_configs=prune, _bench=bench, check_disk_cache=_uncached):
            yield

    def _choose(self, tuner: Autotuner, run: Callable[..., None], memory: _Memory) -> Config:
        self._tunings[tuner] += 1
        key, configs = (tuner, self._tunings[tuner]), self._pruned[tuner]
        survey = self._history.surveys.get(key)
        if survey is None or not all(suspect in configs for suspect in survey.suspects):
            survey = _survey(_shortlist(tuner, configs), run, memory)
            self._history.surveys[key] = survey
        winner = survey.suspects[(self._history.calls - 1) % len(survey.suspects)]
        run(winner, 1, lambda: None)  # On a GPU too, what tuning leaves behind is still there.
        note = f"{tuner.base_fn.__name__} was autotuned to {winner.kwargs}"
        if winner in survey.accumulating:
            note += ", whose second run differs: does it need `reset_to_zero` or `restore_value`?"
        self.notes.append(note)
        return winner


def _uncached(tuner: Autotuner, key: object, configs: object, bench: Callable[[], None]) -> None:
    bench()


def _run(
    tuner: Autotuner, args: Any, meta: Any, config: Config, times: int, after: Callable[[], None]
) -> None:
    """Triton's own benchmark, with all its hooks. It passes over a failed `static_assert`."""
    heartbeat.beat(f"autotuning {tuner.base_fn.__name__}")
    restore = tuner.post_hook

    def post_hook(arguments: Any, exception: Exception | None) -> None:
        if exception is None:
            after()
        restore(arguments, exception=exception)

    def do_bench(call: Callable[[], None], **_: object) -> None:
        for _run_number in range(times):
            call()

    with replacing(tuner, post_hook=post_hook, do_bench=do_bench):
        _BENCH(tuner, *args, config=config, **meta)


def _survey(configs: Sequence[Config], run: Callable[..., None], memory: _Memory) -> _Survey:
    """Run each configuration twice, from the same memory, and put that memory back."""
    start, runs = [buffer.clone() for buffer in memory], list[_Memory]()

    def record() -> None:
        pairs = zip(memory, start, strict=True)
        runs.append([old if _same(new, old) else new.clone() for new, old in pairs])

    ran, results, accumulating = [], [], []
    for config in configs:
        run(config, 2, record)
        if runs:
            ran.append(config)
            results.append(runs[-1])
            if _distance(runs[0], runs[-1]):
                accumulating.append(config)
        runs.clear()
        for buffer, old in zip(memory, start, strict=True):
            if not _same(buffer, old):
                buffer.copy_(old)
    if not ran:
        return _Survey([configs[0]], [])

    def farthest(anchor: _Memory) -> int:
        return max(range(len(ran)), key=lambda index: _distance(results[index], anchor))

    first = farthest([_median(copies) for copies in zip(*results, strict=True)])
    return _Survey([ran[first], ran[farthest(results[first])]], accumulating)


def _shortlist(tuner: Autotuner, configs: Sequence[Config]) -> Sequence[Config]:
    """Of a long list, those that bring the most settings and pairs of settings not yet tried."""
    if len(configs) <= _MAX_CONFIGURATIONS:
        return configs

    def pairs(config: Config) -> set[tuple[str, str]]:
        # The numbers of warps and stages mean nothing here, unless the kernel reads them.
        seen = {k: v for k, v in config.all_kwargs().items() if k in tuner.arg_names}
        settings = [f"{k}={v}" for k, v in {**seen, "pre_hook": config.pre_hook}.items()]
        return {(a, b) for a in settings for b in settings if a <= b}

    left = list({frozenset(pairs(config)): config for config in configs}.items())
    chosen, tried = list[Config](), set[tuple[str, str]]()
    while left and len(chosen) < _MAX_CONFIGURATIONS:
        new = [(sum(a == b for a, b in own - tried), len(own - tried)) for own, _ in left]
        own, config = left.pop(new.index(max(new)))
        chosen.append(config)
        tried |= own
    if left:
        name = tuner.base_fn.__name__
        print(f"kbench: {len(left)} configurations of {name} were not run", file=sys.stderr)
    return chosen


def _memory(argument: Any) -> _Memory:
    """All that the tensors among these arguments span, each as one flat tensor."""
    if isinstance(argument, list | tuple):
        return [buffer for part in argument for buffer in _memory(part)]
    if not isinstance(argument, torch.Tensor):  # A descriptor or a reinterpreted tensor has a base.
        return _memory(argument.base) if hasattr(argument, "base") else []
    if not argument.numel():
        return []
    steps = zip(argument.shape, argument.stride(), strict=True)
    return [argument.data.as_strided((1 + sum((size - 1) * step for size, step in steps),), (1,))]


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a is b or torch.equal(a.view(torch.uint8), b.view(torch.uint8))


def _median(copies: Sequence[torch.Tensor]) -> torch.Tensor:
    if all(copy is copies[0] for copy in copies):
        return copies[0]
    return torch.stack([copy.double() for copy in copies]).sort(0).values[(len(copies) - 1) // 2]


def _distance(these: _Memory, those: _Memory) -> float:
    """The largest relative difference, which is 2 where only one side is finite."""
    worst = 0.0
    for x, y in ((a.double(), b.double()) for a, b in zip(these, those, strict=True) if a is not b):
        size = (x.abs() + y.abs()).nan_to_num(0, 0)
        apart = ((x - y).abs() / (size + size.median())).nan_to_num(2, 2)
        apart[(x == y) | (x.isnan() & y.isnan())] = 0
        worst = max(worst, float(apart.max()))
    return worst
