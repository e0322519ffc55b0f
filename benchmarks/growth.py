"""What `kbench export` and `kbench history` cost on large stored runs, with answers checked."""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import KBENCH, Cost, cost_of
from benchmarks.figures import Figure, show
from benchmarks.large_runs import PLANTED, write_nights, write_run

_ROWS = 4000


def _export(run: Path, bundle: Path) -> Cost:
    cost = cost_of(*KBENCH, "export", run, "--license", "MIT", "--out", bundle)
    text = bundle.read_text()
    held = set(re.findall(r"kind: BenchmarkRun\s+metadata:\s+name: (\S+)", text))
    if held != {path.stem for path in run.glob("records/*.json")} or len(held) != _ROWS:
        sys.exit(f"the bundle holds {len(held)} records, and not those of the {_ROWS} rows")
    if (workloads := text.count("kind: WorkloadCase")) != _ROWS // 2:
        sys.exit(f"the bundle holds {workloads} workloads, not {_ROWS // 2}")
    return cost


def _history(run: Path, folder: Path, nights: int, rows: int) -> Cost:
    write_nights(run, folder, nights, rows)
    table = folder / "table.txt"
    command = ("sh", "-c", '"$@" > "$0"', table, *KBENCH, "history", folder)
    cost = cost_of(*command, exit_codes=(1,))
    lines = table.read_text().splitlines()
    regressed = {line.split()[0] for line in lines if line.endswith(" regressed")}
    if regressed != PLANTED or f"2 regressed, {rows - 2} steady." not in lines:
        sys.exit(
            f"only {sorted(PLANTED)} should have moved:\n" + "\n".join(lines[:20] + lines[-5:])
        )
    return cost


def _figures(folder: Path) -> Iterator[Figure]:
    run = write_run(folder / "seed", _ROWS)
    cost = _export(run, folder / "bundle.yaml")
    yield Figure(f"`export` of {_ROWS:,} rows", cost.seconds, " s", at_most=8)
    cost = _history(run, folder / "wide", 60, _ROWS)
    yield Figure(f"`history` of 60 runs of {_ROWS:,} rows", cost.seconds, " s", at_most=15)
    yield Figure("its peak memory", cost.largest_process_bytes / 1e6, " MB", at_most=400)
    cost = _history(run, folder / "year", 365, 200)
    yield Figure("`history` of 365 runs of 200 rows", cost.seconds, " s", at_most=10)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        show(_figures(Path(folder)))


if __name__ == "__main__":
    main()
