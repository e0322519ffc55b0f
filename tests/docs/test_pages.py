"""The manual's commands work, and its links lead somewhere.

A `sh` block is run; a `console` block needs a GPU or a network, and is not. A block that begins
with `# NAME.EXT` is saved under that name. Each page starts in a new git repository.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import warm
from tests.support import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SETUP = "git init --quiet && git add --all && git commit --quiet --message start"
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}


def shell(script, folder, commands):
    path = os.pathsep.join(map(str, (commands, Path(sys.executable).parent, os.environ["PATH"])))
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, **IDENTITY, "PATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```sh\n" in page.read_text()], ids=lambda page: page.stem
)
def test_commands(page, tmp_path, tmp_path_factory):
    commands = tmp_path_factory.mktemp("bin")
    warm.write_command(commands)
    for name in ("cases", "kernels"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".gitignore", tmp_path)
    assert shell(SETUP, tmp_path, commands).returncode == 0
    for language, text in BLOCK.findall(page.read_text()):
        if named := re.match(r"# ([\w./-]+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "sh":
            result = shell(text, tmp_path, commands)
            assert result.returncode == 0, f"{text}\n{result.stdout}\n{result.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links(page):
    broken = []
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        if not file.exists() or (anchor and anchor not in anchors(file)):
            broken.append(target)
    assert broken == []


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    homes = ROOT, ROOT / "harness/kbench"
    assert len(named) > 12
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
