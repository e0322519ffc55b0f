"""Questions to the user's git repository. Nothing here writes to it."""

import contextlib
import functools
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from kbench.errors import InputError, MachineError
from kbench.folders import COMPARISON, INDEX, RUNS_FOLDER, UNFINISHED
from kbench.installation import cases_folder, is_bundled
from kbench.model.case import Case
from kbench.model.comparison import Revision

WORKING_TREE = "."

# Hooks and `git rebase --exec` set these, which would aim every command at the user's checkout.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Each of these would write into the user's .git, or leave files out of a checkout.
_SWITCHED_OFF = ("fsmonitor", "splitIndex", "sparseCheckout", "untrackedCache")


_GENERATED = (RUNS_FOLDER, "__pycache__")


class GitError(MachineError):
    pass


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


def git(folder: Path, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    options = [f"core.{name}=false" for name in _SWITCHED_OFF] + [f"core.hooksPath={os.devnull}"]
    try:
        done = subprocess.run(
            ["git", *(word for option in options for word in ("-c", option)), *arguments],
            cwd=folder,
            env={**plain_environment(), "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise MachineError("comparing revisions needs git, which is not on PATH") from error
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def names(output: str) -> list[str]:
    """The entries of a listing made with `-z`."""
    return [name for name in output.split("\0") if name]


def _try_git(folder: Path, *arguments: str) -> str | None:
    """What git says, or None where it fails or is not installed."""
    with contextlib.suppress(MachineError, OSError):
        return git(folder, *arguments)
    return None


@dataclass(frozen=True)
class WorkTree:
    """The code that a run measured, as its records describe it."""

    root: Path  # Paths in manifests are relative to it.
    commit: str | None = None
    dirty: bool = False
    remote: str | None = None  # The address is https, and has no credentials.


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(git(folder, "rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            raise InputError(
                f"{folder} is not in a git working tree ({error}). Run kbench compare inside "
                "the repository that holds the kernels, or compare stored runs with --runs."
            ) from error

    def resolve(self, name: str) -> Revision:
        if name == WORKING_TREE:
            return Revision(name, self.commit("HEAD"), self.is_dirty())
        commit = self.commit(name)
        if commit is None:
            raise InputError(f"unknown revision {name!r}. {self._advice(name)}")
        return Revision(name, commit)

    def commit(self, name: str) -> str | None:
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        try:
            # This takes two steps, since a search such as `:/fix` would swallow the suffix.
            return git(self.root, *verify, git(self.root, *verify, name) + "^{commit}")
        except GitError:
            return None

    def is_dirty(self) -> bool:
        """Whether anything differs from HEAD, other than untracked files that kbench wrote."""
        status = _try_git(self.root, "status", "--porcelain", "-z", "--untracked-files=normal")
        return status is None or any(
            entry[:2] != "??" or not _is_output(self.root / entry[3:]) for entry in names(status)
        )

    def work_tree(self) -> WorkTree:
        remote = _try_git(self.root, "config", "--get", "remote.origin.url")
        address = https_remote(remote) if remote else None
        return WorkTree(self.root, self.commit("HEAD"), self.is_dirty(), address)

    def _advice(self, name: str) -> str:
        if ".." in name and not Path(name).exists():
            return "Give two revisions, not a range: kbench compare BASE HEAD."
        fetch = self._fetch_advice(name.replace("^", "~").split("~")[0])
        if git(self.root, "rev-parse", "--is-shallow-repository") == "true":
            return (
                "This is a shallow clone, so older commits are missing: run `git fetch "
                f"--unshallow` (in GitHub Actions, check out with `fetch-depth: 0`). {fetch}"
            )
        if Path(name).is_dir():
            return f"It is a folder: to compare stored runs, add --runs. {fetch}"
        return fetch

    def _fetch_advice(self, start: str) -> str:
        """What to do about the name that a revision such as `main~2` starts from."""
        if self.commit(start):
            count = git(self.root, "rev-list", "--count", "--first-parent", start, "--")
            return f"The history of {start} here holds {count} commit(s)."
        remotes = git(self.root, "remote").split()
        for remote in remotes:
            if self.commit(f"{remote}/{start}"):
                return f"Did you mean {remote}/{start}?"
        remote, _, branch = start.partition("/")
        if remote in remotes and branch:
            return f"Fetch it with `git fetch {remote} {branch}:refs/remotes/{start}`."
        remote = remotes[0] if remotes else "REMOTE"
        is_hash = len(start) >= 7 and all(digit in "0123456789abcdef" for digit in start)
        wanted = start if is_hash else f"{start}:{start}"
        return f"Check its spelling, or fetch it with `git fetch {remote} {wanted}`."


def find_work_tree(cases: Sequence[Case]) -> WorkTree:
    """Describe the repository that holds the case files, or failing that the kernels."""
    files = [case.file for case in cases]
    files += [path for case in cases for path in case.source_files]
    folders = list(dict.fromkeys(file.parent for file in dict.fromkeys(files)))
    # With a bundled op and a candidate of the user's own, the user's commit is the one to keep.
    for folder in sorted(folders, key=is_bundled):
        installed = is_bundled(folder) and cases_folder().parent.name == "_data"
        if not installed and (root := _try_git(folder, "rev-parse", "--show-toplevel")):
            return Repository(Path(root)).work_tree()
    return WorkTree(folders[0] if folders else Path.cwd())


@functools.cache
def is_ignored(path: Path) -> bool:
    """Whether git ignores a file. No commit holds such a file, though its tree counts as clean."""
    return _try_git(path.parent, "check-ignore", "--quiet", "--", path.name) is not None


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


def _is_output(path: Path) -> bool:
    """Whether an untracked path holds nothing but what kbench, or Python under it, wrote."""
    if not path.is_dir() or path.is_symlink():
        return False
    if path.name in _GENERATED or any((path / n).is_file() for n in (COMPARISON, UNFINISHED)):
        return True
    if (path / INDEX).is_file() and (path / "objects").is_dir():
        return True
    try:
        return all(_is_output(child) for child in path.iterdir())
    except OSError:
        return False
