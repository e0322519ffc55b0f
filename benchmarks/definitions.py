"""Runs flashinfer-bench's definitions, and holds their operations against KernelIndex's catalog.

The three paths are clones of github.com/flashinfer-ai/flashinfer-bench, NVIDIA/SOL-ExecBench and
SamMausberg/KernelIndex. The figures in docs/flashinfer-bench.md are from their commits ecafa9c2,
8d2237d and e6c5a71. The catalog's export is read with the program `zstd`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import kbench
from benchmarks.figures import Figure, show
from kbench.model.case import REFERENCE, Case
from kbench.model.memory import needed_bytes
from kbench.model.options import Selection
from kbench.spec.load import load_cases
from kbench.store.workload import describe_work


def catalog_digests(kernelindex: Path) -> dict[str, str]:
    """The operations' digests by their names, from every export that the checkout has."""
    digests = {}
    for export in sorted((kernelindex / "registry/exports").glob("*.jsonl.zst")):
        for line in subprocess.check_output(["zstd", "-dc", export]).splitlines():
            if (entry := json.loads(line)).get("table") == "operations":
                digests[entry["row"]["name"]] = entry["row"]["semanticDigest"]
    return digests


def own_solution(definition: Path, folder: Path) -> Path:
    """The definition's reference, as a solution to it."""
    written = json.loads(definition.read_bytes())
    spec = {"language": "python", "entry_point": "own.py::run", "destination_passing_style": False}
    sources = [{"path": "own.py", "content": written["reference"]}]
    solution = {"name": "own", "definition": written["name"], "spec": spec, "sources": sources}
    (path := folder / f"{written['name']}.json").write_text(json.dumps(solution))
    return path


def _runs(cases: Sequence[Case], each: int, folder: Path) -> Iterator[Figure]:
    by_file = defaultdict(list)
    for case in cases:
        by_file[case.file].append(case)
    complete = [own for own in by_file.values() if not any(c.pending for c in own)]
    yield Figure("definitions with complete workloads", len(complete), "", at_least=17)
    whole, passed, tried = 0, 0, 0
    for own in complete:
        chosen, file = sorted(own, key=needed_bytes)[:each], own[0].file
        run = kbench.run(
            file,
            case=[case.name for case in chosen],
            candidate=str(own_solution(file, folder)),
            budget=0.1,
            out=folder / file.stem,
        )
        rows = [row for row in run.results if row.implementation != REFERENCE]
        for row in (row for row in rows if row.status != "passed"):
            print(f"{row.case}: {row.status}: {row.reason}", file=sys.stderr)
        good = sum(row.status == "passed" for row in rows)
        whole, passed, tried = whole + (good == len(rows)), passed + good, tried + len(rows)
    every = sum(map(len, complete))
    yield Figure("of those, timed with their own solution", whole, "", at_least=len(complete))
    yield Figure(
        f"workloads timed, of {tried} tried and {every} in all", passed, "", at_least=tried
    )


def _digests(cases: Sequence[Case], catalog: dict[str, str]) -> Iterator[Figure]:
    ours = {case.op: describe_work(case).operation.digest for case in cases}
    complete = {case.op for case in cases} - {case.op for case in cases if case.pending}
    equal = {op for op, digest in ours.items() if catalog.get(op) == digest}
    known = ours.keys() & catalog.keys()
    print("another digest in the catalog:", sorted(known - equal), file=sys.stderr)
    yield Figure("their digests equal the catalog's", len(equal & complete), "", at_least=17)
    yield Figure(f"all {len(ours)} definitions' digests", len(equal), f" of {len(known)} in it")


def _examples(sol: Path) -> Figure:
    folders = sorted(path.parent for path in sol.glob("examples/*/*/definition.json"))
    loaded = (load_cases([each], Selection(solution_folders=(str(each),))) for each in folders)
    whole = sum(all(c.candidates and not c.candidates[0].missing for c in each) for each in loaded)
    return Figure("SOL-ExecBench's examples that load", whole, "", at_least=len(folders))


def _figures(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    cases = load_cases([options.flashinfer / "flashinfer_trace/definitions"])
    yield from _digests(cases, catalog_digests(options.kernelindex))
    yield _examples(options.sol)
    yield from _runs(cases, options.each, folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.definitions", description=__doc__)
    for name in ("flashinfer", "sol", "kernelindex"):
        parser.add_argument(name, type=Path)
    parser.add_argument(
        "--each", type=int, default=3, help="run this many of the smallest workloads"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        show(_figures(options, Path(folder)))


if __name__ == "__main__":
    main()
