"""Which commit a run measured."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from kbench.bundled import cases_folder
from kbench.spec.model import Case

RUNS_FOLDER = "kbench-runs"
_GENERATED = (RUNS_FOLDER, "__pycache__")


@dataclass(frozen=True)
class Revision:
    root: Path  # paths in manifests are relative to it
    commit: str | None = None
    dirty: bool = False
    remote: str | None = None  # https, without credentials


def find_revision(cases: Sequence[Case]) -> Revision:
    """Of the repository that holds the case files, or failing that the kernels."""
    files = [case.file for case in cases]
    files += [implementation.path for case in cases for implementation in case.implementations]
    folders = list(dict.fromkeys(file.parent for file in dict.fromkeys(files)))
    # With a bundled op and a candidate of the user's own, the user's commit is the one to keep.
    for folder in sorted(folders, key=is_bundled):
        installed = is_bundled(folder) and cases_folder().parent.name == "_data"
        if not installed and (root := _git(folder, "rev-parse", "--show-toplevel")):
            return revision_of(Path(root))
    return Revision(folders[0] if folders else Path.cwd())


def revision_of(root: Path) -> Revision:
    commit = _git(root, "rev-parse", "--verify", "--quiet", "HEAD")
    remote = _git(root, "config", "--get", "remote.origin.url")
    return Revision(root, commit, _is_dirty(root), https_remote(remote) if remote else None)


@functools.cache
def is_ignored(path: Path) -> bool:
    """No commit holds such a file, though the tree around it counts as clean."""
    return _git(path.parent, "check-ignore", "--quiet", "--", path.name) is not None


def is_bundled(path: Path) -> bool:
    cases = cases_folder()
    return path.is_relative_to(cases) or path.is_relative_to(cases.parent / "kernels")


def https_remote(remote: str) -> str | None:
    """A remote as a public address. None for one that has no such form, such as a local path."""
    if scp := re.fullmatch(r"(?:[^/@]+@)?([^/:@]+):(?!//)/?(.+)", remote):
        remote = f"ssh://{scp[1]}/{scp[2]}"
    try:
        url = urlsplit(remote)
        port = f":{url.port}" if url.port and url.scheme == "https" else ""
    except ValueError:
        return None
    host = url.hostname or ""
    # A host without a dot is an alias from someone's ssh configuration.
    if url.scheme not in ("https", "http", "ssh", "git", "git+ssh") or "." not in host:
        return None
    address = f"https://{host}{port}{url.path.rstrip('/').removesuffix('.git')}"
    return address if re.fullmatch(r"[!-?A-~]{1,2000}", address) else None


def _git(folder: Path, *arguments: str) -> str | None:
    # In a hook these name the hook's repository, whichever folder git is started in.
    hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        result = subprocess.run(
            ["git", "--no-optional-locks", "-C", str(folder), *arguments],
            env={name: value for name, value in os.environ.items() if name not in hidden},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(result.stdout).rstrip("\n")


def _is_dirty(root: Path) -> bool:
    status = _git(root, "status", "--porcelain", "-z", "--untracked-files=normal")
    if status is None:
        return True
    entries = filter(None, status.split("\0"))
    return any(entry[:2] != "??" or not _is_output(root / entry[3:]) for entry in entries)


def _is_output(path: Path) -> bool:
    """Whether an untracked path holds nothing but what kbench, or Python under it, wrote."""
    if not path.is_dir() or path.is_symlink():
        return False
    if path.name in _GENERATED or (path / "comparison.json").is_file():
        return True
    if (path / "run.json").is_file() and (path / "objects").is_dir():
        return True
    try:
        return all(_is_output(child) for child in path.iterdir())
    except OSError:
        return False
