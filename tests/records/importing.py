"""Imports in this process, and files of our own in other tools' layouts."""

import json
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

import pytest

from kbench.errors import InputError
from kbench.store.bundle import make_bundle
from kbench.store.importers.convert import import_file

DATE = datetime(2026, 2, 3, tzinfo=UTC)


def _saved(folder, contents, name):
    path = Path(mkdtemp(dir=folder), name)
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents), "utf-8")
    return path


def imported(folder, contents, name="results.txt"):
    """The run and the warnings. Making a bundle validates the run, and shows that it exports."""
    path = _saved(folder, contents, name)
    run, warnings = import_file(path, path.parent / "run", DATE, ())
    bundle = make_bundle(run.stored_runs)
    assert bundle.document["runs"] and not bundle.left_out
    return run, warnings


def refusal(folder, contents, name="results.txt"):
    path = _saved(folder, contents, name)
    with pytest.raises(InputError) as error:
        import_file(path, path.parent / "run", DATE, ())
    assert not (path.parent / "run").exists()
    return str(error.value)


def times(run):
    return [(row.implementation, row.status, row.time_ns) for row in run.results]


def identities(run):
    """What every layout of the same results must agree on."""
    return [(row.key, row.status, row.time_ns, row.speedup, *digests(row)) for row in run.results]


def digests(row):
    return (
        row.workload_digest,
        row.implementation_digest,
        row.protocol_digest,
        row.environment_digest,
    )


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
