"""A sanitizer's faults as a row's reason, with their lines found in the kernel's files."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from kbench.drive.run.sanitize.tool import Fault, Place
from kbench.text import at_most

_OTHERS_SHOWN = 4


def describe(faults: Sequence[Fault], found_by: str, files: Iterable[Path]) -> str:
    """The first fault in full, and a line for each other kind or place."""
    sources, first = _Sources(files), faults[0]
    # A race is reported from each of its sides.
    distinct = {(f.what, f.kernel, frozenset(f.places)): f for f in reversed(faults)}
    others = dict.fromkeys(_headline(f, sources) for f in distinct.values() if f is not first)
    places = dict.fromkeys(map(sources.locate, first.places))
    quoted = (f"{_name(place)}: {place.text}" for place in places if place.text)
    also = at_most([f"also: {other}" for other in others], _OTHERS_SHOWN)
    return "\n".join(
        [f"{_headline(first, sources)}, says {found_by}", *quoted, *first.details, *also]
    )


class _Sources:
    def __init__(self, files: Iterable[Path]) -> None:
        self._files = set(files)

    @cached_property
    def _lines(self) -> dict[Path, list[str]]:
        texts = {f: f.read_text(errors="replace") for f in self._files if f.is_file()}
        return {file: [line.strip() for line in text.split("\n")] for file, text in texts.items()}

    def locate(self, place: Place) -> Place:
        """The place with its file and its text, if only one line of the sources can be meant."""
        if place.file:
            ending = f"/{os.path.normpath(place.file).lstrip('/')}"
            found = [
                Place(place.file, place.line, lines[place.line - 1])
                for file, lines in self._lines.items()
                if str(file).endswith(ending) and 0 < place.line <= len(lines)
            ]
        else:
            found = [
                Place(file.name, number, text)
                for file, lines in self._lines.items()
                for number, text in enumerate(lines, 1)
                if text and text == place.text
            ]
            found = [each for each in found if each.line == place.line] or found
        return found[0] if len(found) == 1 else place


def _headline(fault: Fault, sources: _Sources) -> str:
    places = " and ".join(dict.fromkeys(_name(sources.locate(place)) for place in fault.places))
    where = f"{fault.kernel} at {places}" if places else f"{fault.kernel} (no line is known)"
    return f"{where}: {fault.what[:1].lower()}{fault.what[1:]}"


def _name(place: Place) -> str:
    return f"{place.file}:{place.line}" if place.file else f"line {place.line} of its source"
