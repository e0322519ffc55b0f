"""Finding a definition's workloads, reading their JSON Lines, and applying `--set` to them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from kbench.folders import walk
from kbench.model.definitions import Definition, InputSource, Solution, WorkloadEntry
from kbench.spec.document import read_text
from kbench.spec.nodes import Invalid, Node, Problems, quote, resolve
from kbench.spec.overrides import Setting
from kbench.spec.problem_sets.settings import Point, points_of
from kbench.spec.sweep import MAX_CASES

_SOL_DEFINITION, _SOL_WORKLOADS = "definition.json", "workload.jsonl"
_MAX_BYTES = 256 << 20  # A file of traces has every solution's log on every workload.

_Document = TypeVar("_Document", Definition, Solution)


@dataclass(frozen=True)
class Written:
    entry: WorkloadEntry
    place: Node
    definition: str | None  # A line of SOL-ExecBench's names none.
    set_words: tuple[str, ...] = ()
    swept: Mapping[str, Any] | None = None  # These numbers were swept with `--set`.

    @property
    def point(self) -> dict[str, Any]:
        return {**self.entry.axes, **(self.swept or {})}


def read_document(kind: type[_Document], path: Path) -> _Document:
    try:
        return kind.read(path)
    except json.JSONDecodeError as error:
        raise Invalid(Node(None, str(path), error.lineno), f"not valid JSON: {error.msg}") from None
    except (OSError, ValueError) as error:
        what = f"not a {kind.__name__.lower()}"
        raise Invalid(Node(None, str(path)), f"{what}: {error}") from None


class WorkloadFiles:
    """Without `--workloads`, they are looked for where each tool keeps them."""

    def __init__(self, given: str | None, problems: Problems) -> None:
        self._given = None if given is None else Path(given)
        self._problems = problems
        self._read: dict[Path, list[Written]] = {}

    def of(self, definition: Definition, file: Path) -> list[Written]:
        found: dict[str, Written] = {}
        for path in self._files(definition, file):
            if path not in self._read:
                self._read[path] = list(self._lines(path))
            for written in self._read[path]:
                if written.definition in (None, definition.name):
                    found.setdefault(written.entry.model_dump_json(), written)
        return list(found.values())

    def _files(self, definition: Definition, file: Path) -> list[Path]:
        folder, named = self._given, {f"{definition.name}.jsonl", f"{file.stem}.jsonl"}
        if folder and not folder.is_dir():
            return [folder]
        if folder is None:
            if file.name == _SOL_DEFINITION and (own := file.with_name(_SOL_WORKLOADS)).is_file():
                return [own]
            parents = file.resolve().parents
            folder = next(
                (p.with_name("workloads") for p in parents if p.name == "definitions"), None
            )
        listed = walk(folder, with_runs=False) if folder else ()
        return [parent / name for parent, names in listed for name in names if name in named]

    def _lines(self, path: Path) -> Iterator[Written]:
        for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
            with self._problems:
                if line.strip():
                    yield _written(line, Node(None, str(path), number))


def _written(line: str, place: Node) -> Written:
    try:
        data = json.loads(line)
        if isinstance(data, dict) and "workload" in data:
            return Written(WorkloadEntry.of(data["workload"]), place, str(data.get("definition")))
        return Written(WorkloadEntry.of(data), place, None)
    except json.JSONDecodeError as error:
        message = f"not valid JSON: {error.msg}; a workload takes exactly one line"
        raise Invalid(place, message) from None
    except (ValueError, RecursionError) as error:
        raise Invalid(place, f"not a workload: {error}") from None


def with_settings(
    workloads: Sequence[Written], definition: Definition, file: Path, given: Mapping[str, Setting]
) -> Iterator[Written]:
    """A definition that has no workloads gets one, if `--set` gives it every size."""
    free, numbers = definition.variable_axes, definition.scalar_inputs
    if not workloads and given.keys() >= set(free):
        custom = InputSource(type="custom")
        inputs = dict.fromkeys(
            definition.inputs if definition.custom_inputs_entrypoint else (), custom
        )
        owner = None if file.name == _SOL_DEFINITION else definition.name
        workloads = [Written(WorkloadEntry(axes={}, inputs=inputs), Node(None, str(file)), owner)]
    seen: set[str] = set()
    for point in points_of(dict.fromkeys((*free, *numbers), False), given):
        for written in (_changed(each, point, free) for each in workloads):
            # Workloads that differed only in what was set are now one.
            key = written.entry.model_dump_json(exclude={"uuid"} if point.values else None)
            if key not in seen:
                seen.add(key)
                yield written
            if len(seen) > MAX_CASES:
                raise Invalid(
                    written.place, f"this takes the cases past the limit of {MAX_CASES:,}"
                )


def _changed(written: Written, point: Point, free: Sequence[str]) -> Written:
    axes, inputs = dict(written.entry.axes), dict(written.entry.inputs)
    swept: dict[str, Any] = {}
    for name, given in point.values.items():
        value = resolve(given) if isinstance(given, str) else given
        if name in free and type(value) is int and value >= 0:
            axes[name] = value
        elif name not in free and isinstance(value, int | float):
            inputs[name] = InputSource(type="scalar", value=value)
            swept |= {name: value} if name in point.swept else {}
        else:
            wanted = "a whole number of 0 or more" if name in free else "a number"
            raise Invalid(Node(None, f"--set {name}"), f"{quote(value)} is not {wanted}")
    entry = written.entry.model_copy(update={"axes": axes, "inputs": inputs})
    return replace(written, entry=entry, set_words=point.words, swept=swept)
