"""A night's folders, and what its shards leave there.

The results folder holds KIND/BACKEND/NIGHT, where KIND is one of `KINDS`.
"""

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from pydantic import BaseModel, ValidationError

from kbench.drive.nightly.regressions import Regression
from kbench.errors import InputError, MachineError
from kbench.store.files import explained, write_output
from kbench.store.git import git

KINDS = ("runs", "comparisons", "summaries", "regressions", "commits")
STATUS = "status.json"
REQUEST = "request.json"
RECORDED = "recorded"  # This file marks a shard whose night was recorded to its end.
_LOCAL = ".local"


class Status(BaseModel):
    """What a shard leaves for the recording, which may run on another machine."""

    commit: str
    problems: list[str] = []  # Any of these makes the night red.
    notes: list[str] = []
    covered: bool = False  # It was measured, and compared if there was anything to compare with.
    exit_code: int = 1  # This applies only if there are problems.
    found: list[Regression] = []
    cleared: list[Regression] = []

    def fail(self, code: int, problem: str) -> None:
        """A kernel's fault, with code 1, outranks the others."""
        self.exit_code = min(self.exit_code, code) if self.problems else code
        self.problems.append(problem)


class _Standing(BaseModel):
    regressions: list[Regression]


@dataclass(frozen=True)
class Night:
    backend: str
    name: str
    results: Path
    work: Path

    def kept(self, kind: str) -> Path:
        suffix = {"summaries": ".md", "regressions": ".json"}.get(kind, "")
        return self.results / kind / self.backend / f"{self.name}{suffix}"

    def shard(self, index: int) -> Path:
        return self.work / self.backend / self.name / f"shard-{index}"

    def shard_count(self) -> int | None:
        """How many shards the latest attempt at this night was split into, if that is known."""
        begun = [p for p in self.shard(1).parent.glob(f"*/{REQUEST}") if "." not in p.parent.name]
        with contextlib.suppress(OSError, ValueError, LookupError):
            return int(json.loads(max(begun, key=os.path.getmtime).read_bytes())["shards"])
        return None

    @property
    def local(self) -> Path:
        """Commands that read the results pass over this folder, and the branch leaves it out."""
        return self.results / _LOCAL / self.backend

    def last_commit(self) -> str | None:
        path = self._latest_earlier("commits")
        return path.read_text(errors="replace").strip() if path else None

    def standing(self) -> list[Regression]:
        """The regressions that the last night left."""
        if (path := self._latest_earlier("regressions")) is None:
            return []
        try:
            return _Standing.model_validate_json(path.read_bytes()).regressions
        except (OSError, ValidationError):
            raise InputError(f"{path} is damaged; restore it, or delete it") from None

    def leave_standing(self, regressions: list[Regression]) -> None:
        text = _Standing(regressions=regressions).model_dump_json(indent=2)
        write_output(self.kept("regressions"), f"{text}\n")

    def _latest_earlier(self, kind: str) -> Path | None:
        """Tonight's own file is passed over, so that a repeated night keeps its baseline."""
        tonight = self.kept(kind)
        suffix = tonight.name.removeprefix(self.name)
        named = {p.name.removesuffix(suffix): p for p in tonight.parent.glob(f"[!.]*{suffix}")}
        earlier = [name for name in named if name < self.name]
        return named[max(earlier)] if earlier else None

    def hide_from_git(self) -> None:
        """Otherwise a night's output would count as a change, and be copied into comparisons."""
        _ignore(self.shard(1).parent, ["*"])
        _ignore(self.local, ["*"])
        with contextlib.suppress(MachineError):  # The folder may be outside any repository.
            if not git(self.results, "ls-files", "--", *KINDS):
                _ignore(self.results, [f"/{name}" for name in (*KINDS, ".gitignore")])

    def results_lock(self) -> contextlib.AbstractContextManager[int]:
        return _locked(self.local / "lock", f"another night on {self.backend}")

    def shard_lock(self, index: int) -> contextlib.AbstractContextManager[int]:
        folder = self.shard(index)
        return _locked(folder.with_name(f".{folder.name}.lock"), f"another kbench in {folder}")


def unused(path: Path) -> Path:
    """The first of PATH.1, PATH.2 and so on that does not exist."""
    numbered = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
    return next(each for each in numbered if not each.exists())


def _ignore(folder: Path, patterns: list[str]) -> None:
    if not (folder / ".gitignore").exists():
        write_output(folder / ".gitignore", "".join(f"{each}\n" for each in patterns))


@contextlib.contextmanager
def _locked(path: Path, holder: str) -> Iterator[int]:
    """Yield the lock's descriptor. The system releases it however its holders end."""
    with explained(path, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            click.echo(f"waiting for {holder}", err=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            click.echo(f"warning: cannot lock {path}: {error.strerror}", err=True)
        yield file.fileno()
