"""Recording what one untimed call launches."""

from dataclasses import dataclass

from kbench.engine.language import Language
from kbench.engine.timing.sampler import Sampler
from kbench.model.launches import Launch
from kbench.stats.activities import idle_ns, launches_of, span_ns
from kbench.tracing import CannotTrace, Trace


@dataclass(frozen=True)
class Launches:
    launches: tuple[Launch, ...] | None = None
    idle_share: float | None = None
    why_none: str | None = None


def record_launches(sampler: Sampler, language: Language) -> Launches:
    """The call is held and cold if the samples were, so that it explains their time."""
    traces: list[Trace] = []

    def start_trace() -> Trace:
        traces.append(language.trace())
        return traces[-1]

    try:
        call = sampler.trace_one_call(start_trace)
    except CannotTrace as error:
        return Launches(why_none=str(error))
    if call is None:
        return Launches(why_none="the profiler kept losing kernels")
    span = span_ns(call) if traces[-1].shows_idle_time else 0
    return Launches(launches_of(call), idle_ns(call) / span if span else None)
