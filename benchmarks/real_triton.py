"""How many of other projects' Triton kernels, unchanged, `kbench check` passes with no GPU."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.commands import KBENCH
from benchmarks.figures import Figure, show
from kbench.model.outcome import is_failure

_OPS = Path(__file__).with_name("real_triton_ops")
_UNBUILDABLE = "refused by Triton's own compiler"
# The launchers were written for these commits.
_COMMITS = {
    "liger": ("linkedin/Liger-Kernel", "ead96b618e5c67bddc6a6e9bcb99bfe6b5ab661c"),
    "flaggems": ("FlagOpen/FlagGems", "532ff438c70343d7aec9becdabb76a71225a0553"),
    "triton": ("triton-lang/triton", "5c846f015d9cfbe94480fea890545888ea33b827"),
}


def _check(name: str, case: dict[str, Any], environment: dict[str, str]) -> str:
    project, function = name.split(".")
    op = {
        "op": function,
        "reference": f"{_OPS}/references.py:{case.pop('reference', function)}",
        "candidates": {project: f"{_OPS}/from_{project}.py:{function}@triton"},
        "cases": [{"name": "small", **case}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.json").write_text(json.dumps(op))

        def row_of(*command: str) -> Any:
            done = subprocess.run(
                [*KBENCH, *command, "case.json", "--impl", project, "--json"],
                cwd=folder,
                # FlagGems would keep its autotuner's made-up times in the home folder.
                env={**os.environ, **environment, "FLAGGEMS_CACHE_DIR": folder},
                capture_output=True,
                text=True,
            )
            if not done.stdout:
                sys.exit(done.stderr)
            return json.loads(done.stdout)["results"][-1]  # The reference may have the first.

        row = row_of("check", "--backend", "cpu")
        status: str = row["status"]
        if status == "compile_error" == row_of("compile", "--target", "sm_90")["status"]:
            status = _UNBUILDABLE
    print(f"{name}: {status}", *(row["reason"] or "").splitlines()[:1], file=sys.stderr)
    return status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for project, (repository, commit) in _COMMITS.items():
        parser.add_argument(project, type=Path, help=f"a checkout of {repository} at {commit}")
    parser.add_argument("--only", default="", help="part of a GROUP.PROJECT.FUNCTION")
    asked = parser.parse_args()
    environment = {"GEMS_VENDOR": "nvidia"}  # Otherwise FlagGems looks for nvidia-smi.
    for project, (repository, commit) in _COMMITS.items():
        checkout = getattr(asked, project).resolve()
        environment[f"CHECKOUT_{project.upper()}"] = str(checkout)
        git = ["git", "-C", checkout, "rev-parse", "HEAD"]
        head = subprocess.run(git, capture_output=True, text=True).stdout.strip() or "no commit"
        print(f"{repository} at {head}{'' if head == commit else f', not {commit}'}\n")
    figures = []
    for group, cases in yaml.safe_load((_OPS / "cases.yaml").read_text()).items():
        chosen = {name: case for name, case in cases.items() if asked.only in f"{group}.{name}"}
        found = [_check(name, case, environment) for name, case in chosen.items()]
        of, least = f" of {len(found)}", 8 if group == "main" and not asked.only else None
        wrong = sum(is_failure(status) and status != _UNBUILDABLE for status in found)
        figures += [
            Figure(f"{group} kernels checked", found.count("checked"), of, at_least=least),
            Figure(f"{group} kernels skipped", found.count("skipped"), of),
            Figure(f"{group} kernels {_UNBUILDABLE}", found.count(_UNBUILDABLE), of),
            Figure(f"{group} kernels otherwise called wrong", wrong, of, at_most=0),
        ]
    show(figures)


if __name__ == "__main__":
    main()
