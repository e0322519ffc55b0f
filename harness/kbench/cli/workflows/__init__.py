"""The workflows that `kbench new --ci github` writes."""

import os
import re
import textwrap
from pathlib import Path

from kbench.errors import InputError

_HERE = Path(__file__).parent
_NAMES = ("kbench-nightly.yml", "kbench-pull-request.yml")
_INCLUDE = re.compile(r"^( *)# include ([\w.-]+)(?: (\w+))?\n", re.MULTILINE)


def github_workflows() -> dict[Path, str]:
    """Each workflow's text, by its path from the current folder."""
    from kbench.store.git import Repository

    try:
        root = Repository.around(Path.cwd()).root
    except InputError:
        raise InputError("--ci needs a git repository; run `git init` first") from None
    folder = Path(os.path.relpath(root), ".github", "workflows")
    return {folder / name: _INCLUDE.sub(_included, (_HERE / name).read_text()) for name in _NAMES}


def _included(line: re.Match[str]) -> str:
    """A line `# include FILE [FUNCTION]` stands for that file, or for one shell function of it."""
    indent, name, function = line.groups()
    text = (_HERE / name).read_text()
    if function:
        start = text.index(f"\n{function}() (\n") + 1
        text = text[start : text.index("\n)\n", start) + 3]
    return textwrap.indent(text, indent)
