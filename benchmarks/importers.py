"""Imports what other tools wrote, and compares every time with its source.

Give clones, with their history, of github.com/ScalingIntelligence/KernelBench and
github.com/flagos-ai/FlagGems. This runs code from the second: each version of its formatter.
"""

import argparse
import dataclasses
import itertools
import json
import math
import random
import sys
import tempfile
import types
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from benchmarks.commands import git
from benchmarks.figures import Figure, show
from kbench.errors import InputError
from kbench.model.rows import Run
from kbench.store.bundle import make_bundle
from kbench.store.importers.convert import import_file

_FORMATTERS = ("benchmark/attri_util.py", "benchmark/consts.py")
_DETAILS = (
    lambda n: [torch.Size([1024, n])],
    lambda n: [torch.Size([n]), -1, None, 1e-05, math.inf, True, torch.int32],
    lambda n: ([[torch.Size([n, 2]), torch.Size([])]], {"dim": 0, "mode": "a) b"}),
    lambda n: {"size": [n, 3], "device": "cuda"},
)


def _versions(checkout: Path, revisions: str, *paths: str) -> Iterator[tuple[str, str]]:
    """The name and text of every version of these files."""
    options = revisions, "--format=", "--raw", "--no-abbrev", "--no-renames"
    log = git(checkout, "log", *options, "--", *paths)
    blobs = {(Path(line.split("\t")[1]).name, line.split()[3]) for line in log.splitlines() if line}
    for name, blob in sorted(blobs):
        if blob.strip("0"):
            yield name, git(checkout, "cat-file", "blob", blob)


def _imported(name: str, text: str) -> Run | None:
    """Import the text. Making a bundle of the result also validates it."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(text, encoding="utf-8")
        try:
            run, _ = import_file(path, Path(folder, "run"), datetime.now(UTC), ())
            return None if make_bundle(run.stored_runs).left_out else run
        except InputError as error:
            print(error, file=sys.stderr)
            return None


def _kernelbench(checkout: Path) -> Iterator[Figure]:
    files = right = entries = 0
    for name, text in _versions(checkout, "--all", "results/*baseline_time*.json"):
        wanted = Counter(
            (level, Path(problem).stem, entry and round(entry["mean"] * 1e6, 3))
            for level, problems in json.loads(text).items()
            for problem, entry in problems.items()
        )
        run = _imported(name, text)
        found = Counter((row.op, row.case, row.time_ns) for row in (run.results if run else ()))
        files, entries, right = files + 1, entries + wanted.total(), right + (found == wanted)
    what = f"KernelBench: {files} files with {entries:,} entries, read exactly"
    yield Figure(what, right, " files", at_least=max(files, 1))


def _records(formatter: Any, draw: random.Random) -> list[Any]:
    """Random results, of every kind that this version has fields for."""
    known = {field.name for field in dataclasses.fields(formatter.BenchmarkMetrics)}
    records = []
    for number in range(12):
        rows = []
        for size in range(8):
            base, gems = (round(10 ** draw.uniform(-3, 3), 6) for _ in range(2))
            row: dict[str, Any] = {"shape_detail": draw.choice(_DETAILS)(size)}
            row |= {"latency_base": base, "latency": gems, "speedup": base / gems}
            row |= {"tflops": draw.choice([0.0, 7 / gems])} if number % 2 else {}
            row |= {"gbps_base": 3 / base, "gbps": 3 / gems} if number % 3 else {}
            if (kind := draw.randrange(8)) < 2:
                row |= {draw.choice(["latency_base", "latency"]): None, "speedup": None}
            if kind in (1, 2):
                row |= {"error_msg": "out of memory", "gbps": None, "tflops": None}
            rows.append(formatter.BenchmarkMetrics(**{k: row[k] for k in row.keys() & known}))
        op = f"op{number}" + " backward" * (number == 5)
        records.append(formatter.BenchmarkResult(op, "torch.float16", "cuda", "core", rows))
    return records


def _layouts(records: list[Any]) -> dict[str, str]:
    tables = "".join(f"benchmark/test_ops.py::test_op \n{record}\nPASSED\n" for record in records)
    report = {r.op_name: {"details": [dataclasses.asdict(r)], "result": "passed"} for r in records}
    return {
        "tables.txt": tables,
        "pasted.txt": " ".join(tables.split()),
        "result.log": "".join(f"[INFO] {record.to_json()}\n" for record in records),
        "benchmark_result.json": json.dumps(report, indent=2, default=str),
    }


def _flaggems(checkout: Path) -> Iterator[Figure]:
    draw, files, right, times = random.Random(0), 0, 0, 0
    for _, source in _versions(checkout, "HEAD", *_FORMATTERS):
        formatter = sys.modules["formatter"] = types.ModuleType("formatter")
        # The package cannot be imported without a GPU, and the module asks only for its device.
        formatter.__dict__["flag_gems"] = types.SimpleNamespace(device="cpu")
        exec(source.replace("import flag_gems\n", ""), formatter.__dict__)
        records = _records(formatter, draw)
        wanted = [
            None if time is None or getattr(row, "error_msg", None) else round(time * 1e6, 3)
            for record in records
            for row in record.result
            for time in (row.latency_base, row.latency)
        ]
        workloads = set()
        for name, text in _layouts(records).items():
            rows = run.results if (run := _imported(name, text)) else ()
            workloads.add(tuple(row.workload_digest for row in rows))
            files, times = files + 1, times + len(wanted)
            right += [row.time_ns for row in rows] == wanted and len(workloads) == 1
    what = f"FlagGems: {files} files with {times:,} results, read exactly and alike in each layout"
    yield Figure(what, right, " files", at_least=max(files, 1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.importers", description=__doc__)
    parser.add_argument("kernelbench", type=Path)
    parser.add_argument("flaggems", type=Path)
    options = parser.parse_args()
    for checkout in (options.kernelbench, options.flaggems):
        if not (checkout / ".git").exists():
            parser.error(f"{checkout} is not a git clone")
    show(itertools.chain(_flaggems(options.flaggems), _kernelbench(options.kernelbench)))


if __name__ == "__main__":
    main()
