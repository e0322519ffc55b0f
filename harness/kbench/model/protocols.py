"""What one sample is under each `--protocol`, and how a stored run describes that."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    from kbench.plugins import DeviceInfo

METHOD_VERSION = 1
KERNELBENCH_FILL_BYTES = 256 << 20
HOST_CLOCK = "host_clock"
KERNEL_SPANS = "kernel_spans"
EVENTS, KERNELS = TIMER_CHOICES = ("events", "kernels")


Statistic = Literal["median", "mean"]
_T = TypeVar("_T")


def by_statistic(statistic: str, for_median: _T, for_mean: _T) -> _T:
    """Whichever of the two goes with a protocol's statistic. Every such choice is made here."""
    return for_mean if statistic == "mean" else for_median


@dataclass(frozen=True)
class Method:
    """How a run times. It holds nothing that differs between runs of the same work."""

    protocol: str
    timer: str  # The name is a lower-case token, such as cuda_events.
    statistic: Statistic
    eviction: str  # Words describe the eviction. It is empty where the protocol evicts nothing.
    description: str
    version: int  # It is raised when old and new times stop being comparable.
    warmup_calls: int | None = None  # This and `samples` are set only if the protocol fixes them.
    samples: int | None = None

    @property
    def label(self) -> str:
        """The protocol's name, with the timer where the user chose it."""
        return f"{self.protocol} with --timer {KERNELS}" if self.by_kernels else self.protocol

    @property
    def by_kernels(self) -> bool:
        return self.timer == KERNEL_SPANS


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    cache: Literal["evict", "fill", "warm"] = "evict"
    batched: bool = False
    held: bool = True
    timer: str | None = None  # It names one of the engine's timers, in place of the device's own.
    statistic: Statistic = "median"
    warmup_calls: int | None = None
    samples: int | None = None

    def method(self, device: "DeviceInfo") -> Method:
        eviction = {"evict": device.eviction, "fill": "write 256 MiB", "warm": ""}
        return Method(
            protocol=self.name,
            timer=self.timer or device.timer,
            statistic=self.statistic,
            eviction=eviction[self.cache],
            description=self.description,
            version=METHOD_VERSION,
            warmup_calls=self.warmup_calls,
            samples=self.samples,
        )


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("cold", "one call per sample, with the cache evicted before each"),
        Protocol("batch", "many calls per sample, over a ring of buffer sets", batched=True),
        Protocol("hot", "many calls per sample on one buffer set", "warm", batched=True),
        Protocol(
            "host",
            "the host clock around one cold call and a full synchronise",
            held=False,
            timer=HOST_CLOCK,
        ),
        Protocol(
            "kernelbench",
            "the mean of 100 calls with no hold, each after a 256 MiB fill",
            "fill",
            held=False,
            statistic="mean",
            warmup_calls=4,  # KernelBench makes three warm-up calls and discards one more.
            samples=100,
        ),
    )
}


def protocol_of(name: str, timer: str) -> Protocol:
    """The protocol that `--protocol` and `--timer` ask for."""
    return replace(PROTOCOLS[name], timer=KERNEL_SPANS) if timer == KERNELS else PROTOCOLS[name]
