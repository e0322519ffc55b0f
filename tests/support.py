"""What tests in every folder share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import warm

ROOT = Path(__file__).resolve().parents[1]


def kbench(*args, cwd=ROOT, env=None, timeout=600, cold=False):
    """Run the command. With `cold` it gets a new Python, and samples for as long as a user's."""
    arguments, env = list(map(str, args)), {**os.environ, **(env or {})}
    # Tests that see a GPU always start as a user's command does.
    if not cold and env.get("CUDA_VISIBLE_DEVICES") == "-1":
        return warm.run(arguments, cwd, env, timeout)
    command = [sys.executable, "-m", "kbench", *arguments]
    return subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout
    )


def rows(result):
    """The `--json` rows of a finished command."""
    assert result.stdout, result.stderr
    return json.loads(result.stdout)["results"]


def need_program(name):
    path = shutil.which(name) or shutil.which(name, path=str(Path(sys.executable).parent))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def published(relative):
    """A file of another project's, which is read where it lies and never copied here."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def backends(folder, **classes):
    return plugins(folder, "kbench.backends", **classes)


def plugins(folder, group, **classes):
    """The environment in which kbench finds these entry points, each given as `module:Class`."""
    (info := folder / "test_plugins-0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: test-plugins\nVersion: 0\n")
    points = "".join(f"{name} = {target}\n" for name, target in classes.items())
    (info / "entry_points.txt").write_text(f"[{group}]\n{points}")
    path = [str(folder), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(path)}
