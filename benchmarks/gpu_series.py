"""How often the two halves of a series of real GPU times get intervals that do not overlap.

The series are those of AutoTuningAssociation/benchmark_hub at 8eeb99e (MIT), in
`cachefiles/convolution_milo`: 32 consecutive times of each of about 4,200 kernels on each card.
Each half is cut into eight visits with nothing between them, which is the sampler's hardest case.
"""

import argparse
import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from benchmarks.commands import ROOT
from benchmarks.figures import Figure, show
from kbench.stats.visits import is_stable, split, time_interval

_STEPS_NS = {"A100": 1024, "A4000": 0, "MI250X": 0}
_TIMES, _WARM_UP, _VISITS = 32, 2, 8


def figures(folder: Path, card: str) -> Iterator[Figure]:
    kernels = json.loads(gzip.decompress((folder / f"convolution_{card}.json.gz").read_bytes()))
    series = (kernel.get("times", []) for kernel in kernels["cache"].values())
    halves = [
        split([1e6 * ms for ms in times[_WARM_UP:]], 2) for times in series if len(times) == _TIMES
    ]
    pairs = [
        [time_interval(split(half, _VISITS), "median", _STEPS_NS[card]) for half in both]
        for both in halves
    ]
    disjoint = fmean(a[1] < b[0] or b[1] < a[0] for a, b in pairs)
    yield Figure(f"{card}: disjoint halves, of {len(pairs)}", 100 * disjoint, "%", at_most=10)
    width = median((high - low) / (high + low) for (low, high), _ in pairs)
    yield Figure(f"{card}: median half-width", 100 * width, "%")
    agree = [
        1 / 1.03 <= median(second) / median(first) <= 1.03
        for (first, second), (interval, _) in zip(halves, pairs, strict=True)
        if is_stable(interval, median(first))
    ]
    yield Figure(f"{card}: first halves that are `stable`", 100 * len(agree) / len(pairs), "%")
    yield Figure(f"{card}: the second is then within 3%", 100 * fmean(agree), "%", at_least=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT.parent / "shared/samples/gpu-times"
    parser.add_argument("folder", type=Path, nargs="?", default=default, help="of *.json.gz")
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is absent; name the folder of convolution_CARD.json.gz")
    show(figure for card in _STEPS_NS for figure in figures(folder, card))


if __name__ == "__main__":
    main()
