"""What is run and what it is held to: on a GPU, and in a rehearsal on the CPU."""

from dataclasses import dataclass, replace
from typing import Literal

SPIN_CASES = "benchmarks/gpu/spin.yaml"
PROFILER = "profiler"


@dataclass(frozen=True)
class Target:
    """On its worst row, each implementation reaches `at_least` times the speed of `beside`."""

    label: str
    beside: str  # a measured bandwidth (`copy` or `fill`), or another implementation
    at_least: float
    from_bytes: int = 0  # only the rows that move this much
    # On each row, the fastest of `beside` and these sets the pace. One that is skipped does not.
    also_beside: tuple[str, ...] = ()

    @property
    def implementations(self) -> tuple[str, ...]:
        return () if self.is_bandwidth else (self.beside, *self.also_beside)

    @property
    def is_bandwidth(self) -> bool:
        return self.beside in ("copy", "fill")


@dataclass(frozen=True)
class Experiment:
    """One `kbench run`."""

    name: str
    file: str
    cases: tuple[str, ...]
    implementations: tuple[str, ...]
    targets: tuple[Target, ...] = ()
    timer: str = "events"

    @property
    def candidates(self) -> tuple[str, ...]:
        others = (name for t in self.targets for name in t.implementations if name != "reference")
        return tuple(dict.fromkeys((*self.implementations, *others)))


@dataclass(frozen=True)
class Plan:
    spinner: Literal["device", "host"]
    spins: tuple[str, ...]  # cases of SPIN_CASES
    rivals: tuple[str, ...]  # the timers of peers.py that kbench's must match
    repeated: Experiment  # of one case
    processes: int
    kernels: tuple[Experiment, ...]  # the longest last, since a deadline cuts from the end

    @property
    def on_gpu(self) -> bool:
        return self.spinner == "device"

    @property
    def timer(self) -> Experiment:
        return Experiment("timer", SPIN_CASES, self.spins, (self.spinner,))

    @property
    def kernel_timer(self) -> Experiment:
        return replace(self.timer, name="kernel_timer", timer="kernels")


_PREFILL = "skip-layernorm-f32-rows4096-hidden4096-prefill"
_HAND_WRITTEN = ("triton", "cuda")

GPU = Plan(
    spinner="device",
    spins=("spin",),
    rivals=("do_bench", "cupyx"),
    repeated=Experiment("spread", "cases/skip_layernorm.yaml", (_PREFILL,), ("cuda",)),
    processes=10,
    kernels=(
        Experiment(
            "skip_layernorm",
            "cases/skip_layernorm.yaml",
            (_PREFILL, "prefill-16bit[hidden=4096,*]"),
            _HAND_WRITTEN,
            (Target("skip-layernorm, 4096×4096", "copy", 0.90),),
        ),
        Experiment(
            "skip_layernorm_backward",
            "cases/skip_layernorm_backward.yaml",
            ("training-16bit[hidden=4096,*]", "long-batch-bias-bf16"),
            ("triton",),
            (Target("skip-layernorm's backward, 2²⁴ elements", "copy", 0.80),),
        ),
        Experiment(
            "tile_reverse",
            "cases/tile_reverse.yaml",
            ("past-the-cache",),
            _HAND_WRITTEN,
            (Target("tile reverse, past the cache", "copy", 0.90),),
        ),
        Experiment(
            "sdpa_prefill",
            "cases/sdpa.yaml",
            ("prefill",),
            ("triton",),
            (Target("SDPA, head dimensions 64 and 128", "flash", 1.0, also_beside=("cudnn",)),),
        ),
        Experiment(
            "sdpa_kernelbench",
            "cases/sdpa.yaml",
            ("kernelbench-l1-p97[dtype=bfloat16]",),
            ("triton",),
            (Target("SDPA, KernelBench's, bfloat16", "inductor", 1.5),),
        ),
        Experiment(
            "repeat_interleave",
            "cases/repeat_interleave.yaml",
            ("flaggems",),
            _HAND_WRITTEN,
            (
                Target("repeat_interleave, FlagGems sweep", "reference", 1.0),
                Target("repeat_interleave, from 1 GiB", "fill", 0.85, from_bytes=1 << 30),
            ),
        ),
    ),
)

REHEARSAL = Plan(
    spinner="host",
    spins=("spin[*,spin=100000]",),
    rivals=("timeit",),
    repeated=Experiment("spread", "cases/tile_reverse.yaml", ("aligned-f16",), ("reference",)),
    processes=2,
    kernels=(
        Experiment(
            "tile_reverse",
            "cases/tile_reverse.yaml",
            ("aligned-f16",),
            ("opencl",),
            (Target("tile reverse, small", "copy", 0.90), Target("the same", "reference", 1.0)),
        ),
    ),
)
