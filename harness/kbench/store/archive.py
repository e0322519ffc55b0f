"""Samples and sources from a run's folder, for verdicts that can do without those it has lost."""

import contextlib
from collections.abc import Sequence

from kbench.errors import InputError
from kbench.model.archive import Archive
from kbench.model.rows import Row
from kbench.store.digests import canonical, digest_of, read_manifest, read_object
from kbench.store.reach import reached_code
from kbench.store.reader import samples_ns


class FolderArchive(Archive):
    def __init__(self) -> None:
        self._codes: dict[str, str] = {}

    def samples_ns(self, row: Row) -> Sequence[float]:
        try:
            return samples_ns(row)
        except InputError:
            return ()

    def code(self, row: Row) -> str | None:
        """As the implementation's digest, but blind to other functions in the same file."""
        if (digest := row.implementation_digest) is None:
            return None
        if digest not in self._codes:
            self._codes[digest] = _own_code(row, digest)
        return self._codes[digest]


def _own_code(row: Row, digest: str) -> str:
    if row.folder is None or not row.sources:
        return digest
    entry, *others = row.sources
    unreadable = (InputError, KeyError, TypeError, ValueError, SyntaxError, RecursionError)
    with contextlib.suppress(*unreadable):
        manifest = read_manifest(row.folder, digest)
        if "setup" in manifest["metadata"].get("labels", {}):  # Its function does not name it.
            return digest
        function = manifest["spec"]["callable"]
        code = reached_code(read_object(row.folder, entry.digest), function["symbol"])
        parts = [function, code, [source.digest for source in others], row.tunables]
        return digest_of(canonical(parts).encode())
    return digest
