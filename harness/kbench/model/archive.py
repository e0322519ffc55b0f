"""What a stored run keeps about a row besides the row itself."""

from collections.abc import Sequence

from kbench.model.rows import Row


class Archive:
    """This one knows only the rows. The store has one that reads a run's folder."""

    def samples_ns(self, row: Row) -> Sequence[float]:
        """The raw samples in the order taken, or none."""
        return ()

    def code(self, row: Row) -> str | None:
        """A name that changes with the code that the row ran, or None if that is unknown."""
        return row.implementation_digest


ROWS_ONLY = Archive()
