"""A comparison that is under way: a line for what it set out to do, then a line for each row."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kbench.errors import InputError, MachineError
from kbench.folders import COMPARISON, UNFINISHED
from kbench.model.comparison import ComparedRow, Comparison
from kbench.store.comparisons import decode_comparison, reading
from kbench.store.files import explained, write_new
from kbench.text import at_most

OUTPUT = "output"  # This stands for the digest of a file that kbench's own output goes to.
_CHANGES_SHOWN = 10

# Each of "commits", "options", "working tree" and "cases" maps names to JSON values.
Conditions = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Unfinished:
    folder: Path
    conditions: Conditions
    so_far: Comparison

    @classmethod
    def start(cls, folder: Path, conditions: Conditions, empty: Comparison) -> "Unfinished":
        first = json.dumps({"conditions": conditions, **empty.to_json()})
        with explained(folder, InputError):
            folder.mkdir(parents=True, exist_ok=True)
            write_new(folder / UNFINISHED, first.encode())
        return cls(folder, conditions, empty)

    @classmethod
    def read(cls, folder: Path) -> "Unfinished":
        path = folder / UNFINISHED
        if (folder / COMPARISON).is_file():
            raise InputError(f"{folder} is finished already. `kbench report {folder}` shows it.")
        if not path.is_file():
            raise InputError(
                f"{folder} holds no comparison to resume. Leave out --resume to start one."
            )
        with reading(path):
            first, *lines = path.read_bytes().split(b"\n")
            document = json.loads(first)
            found = decode_comparison(document | {"results": list(_whole(lines))}, path)
            rows = {row.key: row for row in found.results}
            conditions = {name: dict(each) for name, each in document["conditions"].items()}
        return cls(folder, conditions, replace(found, results=tuple(rows.values())))

    def add(self, row: ComparedRow) -> None:
        """Keep a row. It survives SIGKILL once this returns."""
        with explained(self.folder, MachineError), (self.folder / UNFINISHED).open("a") as file:
            # The line break comes first, so that a half-written row cannot spoil the next.
            file.write(f"\n{json.dumps(row.to_json())}")
            file.flush()
            os.fsync(file.fileno())

    def require(self, conditions: Conditions) -> None:
        """Raise unless these conditions are the ones that the comparison began under."""
        found = [
            change
            for subject, now in json.loads(json.dumps(conditions)).items()
            for change in _changes(subject, self.conditions.get(subject, {}), now)
        ]
        if found:
            listed = "".join(f"\n  {change}" for change in at_most(found, _CHANGES_SHOWN))
            raise InputError(
                f"cannot resume {self.folder}:{listed}\nUndo that, or use a new --out."
            )


def _whole(lines: list[bytes]) -> Iterator[Any]:
    for line in lines:
        try:
            yield json.loads(line)
        except ValueError:  # That row is measured again.
            continue


def _changes(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in {**old, **new}:
        before, now = old.get(name), new.get(name)
        if before == now:
            continue
        if subject not in ("working tree", "cases"):
            yield f"the {subject} changed: {name} was {_shown(before)}, and is {_shown(now)}"
        elif OUTPUT not in (before, now):
            how = "is new" if before is None else "is gone" if now is None else "was edited"
            yield f"the {subject} changed: {name} {how}"


def _shown(value: Any) -> str:
    if value is True:
        return "given"
    return "not given" if value is None or value is False else str(value)
