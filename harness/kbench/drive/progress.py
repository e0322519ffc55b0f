"""Progress on standard error: a line for each row and each long wait, and a bar on a terminal."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from kbench.text import visible, visible_lines

_PRINTED_LINES = 20  # Each implementation's output is capped, since it may print on every call.
_LONG_WAIT_S = 5.0
_REDRAW_S = 1.0


class Progress:
    """Progress that shows nothing, which is the Python API's default."""

    def of(self, total: int | None) -> contextlib.AbstractContextManager[None]:
        """Within this, that many rows finish. None is for the work before they can be counted."""
        return contextlib.nullcontext()

    def starting(self, row: str) -> None:
        """Work on the row of this name begins."""

    def waiting(self, seconds: float, stage: str) -> None:
        """A worker has not answered for this long, and is at this stage."""

    def finished(self, row: str, result: str) -> None:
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
        self._untold: dict[int, str] = {}  # Each device's thread has its own work.

    @contextlib.contextmanager
    def of(self, total: int | None) -> Iterator[None]:
        self._total = total or 0
        self._untold.clear()
        yield

    def starting(self, row: str) -> None:
        self._untold[threading.get_ident()] = row

    def waiting(self, seconds: float, stage: str) -> None:
        if seconds > _LONG_WAIT_S and (work := self._untold.pop(threading.get_ident(), None)):
            hint = ", whose first call may compile it" if stage == "running the kernel" else ""
            hint = hint if work.startswith("checking") else ""
            self.say(visible(f"still {work}: {stage}{hint}"))

    def finished(self, row: str, result: str) -> None:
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
    """The lines, above a bar that names the work in hand."""

    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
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
        self._task = self._bar.add_task("", total=None)
        self._drawn = 0.0

    @contextlib.contextmanager
    def of(self, total: int | None) -> Iterator[None]:
        self._bar.update(self._task, total=total)
        with (
            super().of(total),
            contextlib.nullcontext() if self._bar.live.is_started else self._bar,
        ):
            yield

    def starting(self, row: str) -> None:
        super().starting(row)
        self._bar.update(self._task, description=visible(row), refresh=True)

    def waiting(self, seconds: float, stage: str) -> None:
        super().waiting(seconds, stage)
        if min(seconds, time.monotonic() - self._drawn) > _REDRAW_S:
            self._drawn = time.monotonic()
            self._bar.refresh()

    def finished(self, row: str, result: str) -> None:
        self._bar.advance(self._task)
        super().finished(row, result)

    def say(self, line: str) -> None:
        self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


def on_standard_error() -> Progress:
    return ProgressBar() if sys.stderr.isatty() else ProgressLines()
