"""Stored runs with made-up times and dates."""

import json
from datetime import UTC, datetime, timedelta

from kbench.model.outcome import Outcome
from kbench.store.git import WorkTree
from tests.records.samples import make_case, passed, store


def commit_of(night):
    return f"{night + 1:04x}" * 10


def store_times(folder, times, night=0, sizes=None, code=None, **changes):
    """`times` gives each case a time in ns, or a whole outcome. `code` edits every row."""
    sources = folder.parent / ".sources"
    sources.mkdir(parents=True, exist_ok=True)
    if code:
        (sources / "kernel.py").write_text(code)
    cases = [
        make_case(sources, name, (sizes or {}).get(name, sum(name.encode())), candidates=())
        for name in times
    ]

    def outcome(case, _):
        given = times[case.name]
        return given if isinstance(given, Outcome) else passed(float(given))

    store(folder, cases, outcome, work_tree=WorkTree(sources, commit_of(night)), **changes)
    index = json.loads((folder / "run.json").read_text())
    index["started_at"] = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=night)).isoformat()
    (folder / "run.json").write_text(json.dumps(index))
    return folder
