"""A program, a backend and case files that were written against the first release still work.

Never edit or regenerate `first` or `seen.json`. The cases in `first/cases` are the ones that
commit e5fd117 shipped, and `seen.json` holds what `first/program.py` printed under that commit.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import warm
from tests.support import ROOT

HERE = Path(__file__).parent
SEEN_THEN = json.loads((HERE / "seen.json").read_text())


@pytest.fixture(scope="module")
def seen_now(tmp_path_factory):
    """The program asserts its own exit codes and results, and prints the rest."""
    commands, scratch = tmp_path_factory.mktemp("bin"), tmp_path_factory.mktemp("released")
    warm.write_command(commands)
    folder = shutil.copytree(HERE / "first", scratch / "repository")
    (folder / "kernels").symlink_to(ROOT / "kernels")
    env = {**os.environ, "XDG_CACHE_HOME": str(scratch / "cache")}
    for variable, first in (("PATH", commands), ("PYTHONPATH", HERE / "first/plugin")):
        env[variable] = os.pathsep.join(filter(None, (str(first), env.get(variable))))
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("subject", SEEN_THEN)
def test_nothing_that_the_program_saw_is_gone(seen_now, subject):
    assert SEEN_THEN[subject]
    assert [each for each in SEEN_THEN[subject] if each not in seen_now[subject]] == []
