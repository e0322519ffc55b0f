"""How long `kbench compare` takes beside `asv continuous`, on the same two commits.

A library has four CPU kernels of about 1 ms, and its second commit gives one of them 25% more
work. The commands take turns, with one thread each, after a first run that fills their caches.
asv installs a commit by copying its one file, and a path file that leads to our torch.
"""

import contextlib
import json
import os
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.commands import KBENCH, git
from benchmarks.figures import Figure, show
from benchmarks.load import bursty_load

_REPEATS = 5
_PASSES = {"sin": 120, "exp": 160, "tanh": 80, "erf": 80}
_KERNEL = """

def {name}(x):
    out = torch.empty_like(x)
    for _ in range({passes}):
        torch.{name}(x, out=out)
    return out
"""
_CASES = """
reference: library.py:{name}
cases:
  - name: {name}
    inputs: {{x: {{shape: [16384], dtype: float32, dist: normal}}}}
    outputs: {{out: {{dtype: float32}}}}
"""
_SUITE = "import torch\nimport library\n\nX = torch.randn(16384)\n" + "".join(
    f"\n\ndef time_{name}():\n    library.{name}(X)\n" for name in _PASSES
)
_INSTALL = (
    "import shutil, site; "
    "[shutil.copy(file, site.getsitepackages()[0]) for file in ('library.py', 'torch.pth')]"
)
_ASV = (sys.executable, "-m", "asv")
_COMMANDS: dict[str, tuple[str, ...]] = {
    "kbench": (*KBENCH, "compare", "base", "head", "cases", "--backend=cpu", "--json"),
    "asv": (*_ASV, "continuous", "--factor=1.03", "--interleave-rounds", "base", "head"),
}
# By default asv imports torch anew for every kernel.
_COMMANDS["asv with a fork server"] = (*_COMMANDS["asv"], "--launch-method=forkserver")


def _make_commits(folder: Path) -> None:
    configuration = {
        "version": 1,
        "project": "library",
        "repo": ".",
        "branches": ["head"],
        "environment_type": "virtualenv",
        "build_command": [],
        "install_command": [f'in-dir={{build_dir}} python -c "{_INSTALL}"'],
        "uninstall_command": [],
    }
    files = {f"cases/{name}.yaml": _CASES.replace("library", "../library") for name in _PASSES}
    files = {path: text.format(name=Path(path).stem) for path, text in files.items()}
    files |= {"asv.conf.json": json.dumps(configuration), "benchmarks/suite.py": _SUITE}
    files |= {"benchmarks/__init__.py": "", "torch.pth": "\n".join(site.getsitepackages())}
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    git(folder, "init", "--quiet")
    for tag, passes in (("base", _PASSES), ("head", _PASSES | {"sin": _PASSES["sin"] * 5 // 4})):
        kernels = (_KERNEL.format(name=name, passes=count) for name, count in passes.items())
        (folder / "library.py").write_text("import torch\n" + "".join(kernels))
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message", tag)
        git(folder, "tag", tag)


def _run(command: tuple[str, ...], folder: Path) -> tuple[float, str]:
    environment = os.environ | {"HOME": str(folder / "home"), "OMP_NUM_THREADS": "1"}
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    if done.returncode > 1 or not done.stdout or "failed" in done.stdout.lower():
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began, done.stdout


def _right_verdicts(tool: str, output: str) -> int:
    """A kernel is judged rightly if it is called slower just when it is, and never faster."""
    if tool == "kbench":
        found = {row["case"]: row["verdict"] for row in json.loads(output)["results"]}
    else:
        marks = {"| +": "slower", "| -": "faster"}
        lines = [line for line in output.splitlines() if line[:3] in marks]
        found = {line.split("time_")[1].split()[0]: marks[line[:3]] for line in lines}
    return sum(found.get(n, "same") == ("slower" if n == "sin" else "same") for n in _PASSES)


def _figures(folder: Path) -> Iterator[Figure]:
    _make_commits(folder)
    _run((*_ASV, "machine", "--yes"), folder)
    for command in _COMMANDS.values():
        _run(command, folder)
    for machine, load in (("quiet", contextlib.nullcontext), ("loaded", bursty_load)):
        with load():
            turns = [{t: _run(c, folder) for t, c in _COMMANDS.items()} for _ in range(_REPEATS)]
        seconds = {tool: median(turn[tool][0] for turn in turns) for tool in _COMMANDS}
        for tool in _COMMANDS:
            yield Figure(f"{machine}: {tool}, median of {_REPEATS}", seconds[tool], " s")
            right = sum(_right_verdicts(tool, turn[tool][1]) for turn in turns)
            yield Figure(f"{machine}: its right verdicts", right, f" of {_REPEATS * len(_PASSES)}")
        for tool in list(_COMMANDS)[1:]:
            ratio = seconds["kbench"] / seconds[tool]
            yield Figure(f"{machine}: kbench's time beside {tool}", ratio, "×", at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        show(_figures(Path(name)))
