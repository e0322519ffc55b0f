"""Progress on standard error: a bar on a terminal, and a line for each row in a log."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from kbench.text import visible, visible_lines

_PRINTED_LINES = 20  # Each implementation's output is capped, since it may print on every call.


class Progress:
    """Progress that shows nothing, which is the Python API's default."""

    def of(self, total: int) -> contextlib.AbstractContextManager[None]:
        """Within this, that many rows finish."""
        return contextlib.nullcontext()

    def starting(self, row: str) -> None:
        """Work on the row of this name begins."""

    def finished(self, row: str, result: str, *, failed: bool = False) -> None:
        """One more row is done."""

    def printed(
        self, implementation: str, text: str, *, failed: bool = False, whole: bool = False
    ) -> None:
        """Pass on what a kernel printed during one row. Unless `whole`, only its first lines."""

    def say(self, line: str) -> None:
        """Show a line whatever else is shown."""


class ProgressLines(Progress):
    def __init__(self) -> None:
        self._done = self._total = 0
        self._forwarded: dict[str, int] = {}

    @contextlib.contextmanager
    def of(self, total: int) -> Iterator[None]:
        self._total = total
        yield

    def finished(self, row: str, result: str, *, failed: bool = False) -> None:
        self._done += 1
        self.say(visible(f"[{self._done}/{self._total}] {row}: {result}"))

    def printed(
        self, implementation: str, text: str, *, failed: bool = False, whole: bool = False
    ) -> None:
        if not text.strip():
            return
        before = 0 if failed else self._forwarded.get(implementation, 0)
        lines = visible_lines(text)[: None if whole else max(_PRINTED_LINES - before, 0)]
        self._forwarded[implementation] = before + len(lines)
        for line in lines:
            self.say(f"{visible(implementation)} printed: {line}")

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)


class ProgressBar(ProgressLines):
    _bar: Any

    @contextlib.contextmanager
    def of(self, total: int) -> Iterator[None]:
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        # A refreshing thread would compete with a CPU kernel's samples.
        self._bar = progress.Progress(
            *columns, console=console.Console(stderr=True), transient=True, auto_refresh=False
        )
        self._task = self._bar.add_task("", total=total)
        with self._bar:
            yield

    def starting(self, row: str) -> None:
        self._bar.update(self._task, description=visible(row), refresh=True)

    def finished(self, row: str, result: str, *, failed: bool = False) -> None:
        self._bar.advance(self._task)
        if failed:
            self.say(visible(f"{row}: {result}"))

    def say(self, line: str) -> None:
        self._bar.console.print(line, markup=False, highlight=False, emoji=False)


def on_standard_error() -> Progress:
    return ProgressBar() if sys.stderr.isatty() else ProgressLines()
