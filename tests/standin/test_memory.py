"""The memory and the disk that a case takes, against what kbench says that it will take."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kbench.drive.compare.batches import disk_needed
from kbench.model.memory import stored_bytes
from kbench.model.options import Selection
from kbench.spec.load import load_cases
from kbench.stats.sequential import MIN_ROUNDS
from tests.compare.repository import Repo
from tests.gpu import GPU
from tests.support import ROOT, backends, kbench, rows
from tests.toy import write_op

PEAKS = Path(__file__).with_name("peaks.py")


@pytest.fixture
def plugin(tmp_path):
    return backends(tmp_path / "plugin", standin="tests.standin.device:StandIn")


@pytest.mark.parametrize("backend", ["standin", pytest.param(GPU, marks=pytest.mark.gpu)])
def test_the_estimates_hold_and_are_not_far_too_high(backend, plugin, tmp_path):
    command = [sys.executable, PEAKS, backend, tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | plugin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    shares = json.loads(done.stdout)
    assert {what: share for what, share in shares.items() if not 0.3 < share <= 1} == {}
    assert len(shares) == 15


def test_a_case_that_does_not_fit_is_skipped_and_one_that_does_runs(plugin, tmp_path):
    file = write_op(tmp_path, sizes=[1 << 16, 1 << 21])
    options = "--backend", "standin", "--json"
    found = rows(kbench("check", file, *options, env=plugin | {"STANDIN_BYTES": str(64 << 20)}))
    assert [row["status"] for row in found] == ["checked", "checked", "skipped", "skipped"]
    assert "with its oracle" in found[2]["reason"]


def test_a_closing_check_that_runs_out_of_memory_is_not_passed_over(plugin, tmp_path):
    source = """
    first = []

    def reference(x):
        first[:] = first or [x[0].item()]
        if abs(x[0].item() - first[0]) > 1e-6:
            raise torch.OutOfMemoryError("out of memory")
        return x * 2
    """
    found = rows(kbench("check", write_op(tmp_path, source), "--json"))
    assert [(row["status"], "does not fit" in row["reason"]) for row in found] == 2 * [
        ("skipped", True)
    ]


def test_each_side_of_a_comparison_gives_its_memory_back(plugin, tmp_path):
    repo = Repo(tmp_path / "repo")
    write_op(repo.root, candidates=[], sizes=[1 << 18])
    options = "--backend", "standin", "--threshold", "500"
    log = {"STANDIN_LOG": str(tmp_path / "log")}
    done = kbench(
        "compare", repo.commit(), ".", "double.yaml", *options, cwd=repo.root, env=plugin | log
    )
    assert done.returncode == 0, done.stderr
    held = {}
    for line in (tmp_path / "log").read_text().splitlines():
        worker, nbytes = line.split()
        held.setdefault(worker, []).append(int(nbytes))
    assert len(held) >= 2 * MIN_ROUNDS
    scratch = (2 << 20) + 4096  # the eviction's buffer, and the guard bands' pattern
    quantiles = 64 << 10  # a table that is built only if the closing check draws values again
    assert {closed for _, closed in held.values()} <= {scratch, scratch + quantiles}
    assert min(opened for opened, _ in held.values()) > scratch + (1 << 20)


def test_the_oracles_on_disk_are_one_large_case_or_a_gibibyte_of_small_ones():
    class Row:
        def __init__(self, case):
            self.case = case

    cases = load_cases([str(ROOT / "cases")], Selection())
    assert disk_needed(list(map(Row, cases))) == max(map(stored_bytes, cases))
    middling = next(case for case in cases if 1 << 27 < stored_bytes(case) < 1 << 29)
    copies = [Row(replace(middling, name=str(number))) for number in range(100)]
    assert 1 << 29 < disk_needed(copies) <= 1 << 30
