"""A repository with one tiny op, and `make` in it."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import warm
from tests.compare.repository import Repo
from tests.support import ROOT, need_program

# It runs kbench, which then takes the first argument for its Python.
AS_ANOTHER_PYTHON = """
import runpy, sys
sys.executable = sys.argv.pop(1)
runpy.run_module("kbench", run_name="__main__")
"""


def case_file(op, sizes):
    return f"""
        op: {op}
        reference: reference.py:run
        candidates: {{mine: kernel.py:run}}
        cases:
          - name: vec
            sweep: {{n: {sizes}}}
            inputs: {{x: {{shape: [n], dtype: float32, dist: normal}}}}
            outputs: {{out: {{shape: [n], dtype: float32}}}}
    """


def kernel(seconds=0, factor=2):
    return f"import time\ndef run(x):\n    time.sleep({seconds})\n    return x * {factor}\n"


RESULTS = "kbench-runs/nightly"
WORK = "kbench-runs/nightly-work"


def summary(repo, night, backend="cpu"):
    return (repo.root / RESULTS / "summaries" / backend / f"{night}.md").read_text()


def baselines(repo):
    files = (repo.root / RESULTS / "commits").glob("*/*")
    return {file.name: file.read_text().strip() for file in files}


def new_project(folder, **kernel_options):
    repo = Repo(folder)
    repo.commit(
        {
            ".gitignore": "kbench-runs/\n__pycache__/\n",
            "cases/double.yaml": case_file("double", [8, 16]),
            "cases/reference.py": kernel(0.001),
            "cases/kernel.py": kernel(**kernel_options),
        }
    )
    return repo


def write_warm_python(folder):
    """Write a `kbench`, and a `python` for `-m kbench`, whose nights start warm commands."""
    (folder / "warm").mkdir(parents=True)
    command = shlex.quote(str(warm.write_command(folder / "warm")))
    real = shlex.join([sys.executable, "-P", "-c", AS_ANOTHER_PYTHON, str(folder / "python")])
    scripts = {
        "kbench": f'[ "$1" = nightly ] && exec {real} "$@"\nexec {command} "$@"',
        "python": f'[ "$1" = -P ] && shift\nshift 2\nexec {shlex.quote(str(folder))}/kbench "$@"',
    }
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)


def make(repo, target, cold=False, **variables):
    """With `cold`, each of kbench's commands starts as a user's does."""
    if cold:
        return _make(repo, target, BIN=Path(sys.executable).parent, **variables)
    with tempfile.TemporaryDirectory() as folder:
        write_warm_python(Path(folder))
        return _make(repo, target, BIN=folder, **variables)


def _make(repo, target, **variables):
    # Hot spares the eviction, and no noise reaches these thresholds.
    variables = {
        "BACKEND": "cpu",
        "OPTIONS": "--protocol hot",
        "COMPARE_OPTIONS": "--threshold 150",
        "HISTORY_OPTIONS": "--threshold 150",
        **variables,
    }
    command = [need_program("make"), "-f", ROOT / "nightly.mk", target]
    command += [f"{name}={value}" for name, value in variables.items()]
    return subprocess.run(command, cwd=repo.root, capture_output=True, text=True, timeout=600)


def branch(repo, *arguments):
    command = [ROOT / "scripts" / "nightly-branch.sh", *arguments]
    return subprocess.run(command, cwd=repo.root, capture_output=True, text=True)


def clone(origin, folder):
    repo = Repo(folder)
    repo.git("remote", "add", "origin", origin.root)
    repo.git("fetch", "origin")
    repo.git("reset", "--hard", "origin/main")
    return repo
