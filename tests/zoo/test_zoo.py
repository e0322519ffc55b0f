"""Every kernel of the zoo, through the real command."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

from tests.support import kbench, rows
from tests.zoo import honest, wrong

HERE = Path(__file__).parent
HONEST = [
    name
    for name, function in inspect.getmembers(honest, inspect.isfunction)
    if function is not honest.reference
]
ON_A_GPU = [
    pytest.param((None, name), marks=pytest.mark.gpu, id=f"gpu-{name}")
    for name in ("cold", "batch")
]


def run(folder, sources, *options):
    candidates = [word for source in sources for word in ("--candidate", HERE / source)]
    # The default protocol is judged with a user's own time limits.
    chosen = *candidates, *options, "--json", "--out", folder
    result = kbench("run", HERE / "zoo.yaml", *chosen, cold="cold" in options)
    return result, {row["implementation"]: row for row in rows(result)}


@pytest.mark.parametrize(
    "where", [*(pytest.param(("cpu", name), id=name) for name in ("cold", "batch")), *ON_A_GPU]
)
def test_wrong_kernels_are_refused_and_honest_ones_pass(where, tmp_path):
    backend, protocol = where
    sources = [f"wrong.py:{name}" for name in wrong.VERDICTS]
    sources += [f"honest.py:{name}" for name in HONEST]
    options = ["--protocol", protocol, *(["--backend", backend] if backend else [])]
    result, found = run(tmp_path, sources, *options)

    misjudged = {
        name: (row["status"], row["reason"])
        for name, row in found.items()
        if not (is_refused(row, *wrong.VERDICTS[name]) if name in wrong.VERDICTS else is_timed(row))
    }
    assert not misjudged
    assert set(found) == {"reference", *HONEST, *wrong.VERDICTS}
    assert result.returncode == 1


def is_refused(row, statuses, cause):
    untimed = row["median_ns"] is None and row["speedup"] is None
    return untimed and row["status"] in statuses and re.search(cause, row["reason"])


def is_timed(row):
    return row["status"] == "passed" and row["median_ns"] > 0


def test_check_refuses_what_needs_no_timer_and_gives_a_command_that_repeats_it():
    names = ["one_wrong_element", "right_on_the_first_call", "replays_by_pointer"]
    candidates = [word for name in names for word in ("--candidate", f"wrong.py:{name}")]
    found = rows(kbench("check", "zoo.yaml", *candidates, "--json", cwd=HERE))
    assert [row["status"] for row in found[:1]] == ["checked"]
    assert all(is_refused(row, *wrong.VERDICTS[row["implementation"]]) for row in found[1:])

    command = shlex.split(found[1]["reason"].rpartition("repeat with: kbench")[2])
    again = rows(kbench(*command, "--json", cwd=HERE))
    assert [row["implementation"] for row in again] == ["reference", "one_wrong_element"]
    assert again[1]["reason"] == found[1]["reason"]


@pytest.mark.gpu
@pytest.mark.parametrize("protocol", ["cold", "batch"])
def test_work_on_a_side_stream_must_be_joined(protocol, tmp_path):
    _, found = run(tmp_path, ["streams.py:escapes", "streams.py:joins"], "--protocol", protocol)
    assert is_refused(found["escapes"], wrong.HACK, "another stream")
    assert is_timed(found["joins"])


@pytest.mark.gpu
def test_a_side_stream_must_wait_for_its_inputs_and_may_be_left_current(tmp_path):
    _, found = run(tmp_path, ["streams.py:starts_early", "streams.py:leaves_its_stream_current"])
    assert is_refused(found["starts_early"], wrong.POLICY, "before they were ready")
    assert is_timed(found["leaves_its_stream_current"])
