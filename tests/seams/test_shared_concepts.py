"""What every command takes from one place: folder walks, dirtiness, statistics and workers."""

import shutil

import pytest

from kbench.drive.process import RestartingWorker, Spawner
from kbench.model.outcome import Failure
from kbench.spec.discovery import find_case_files
from kbench.spec.nodes import Problems
from kbench.store.git import Repository
from kbench.store.reader import find_runs
from tests.compare.repository import Repo
from tests.records.samples import KERNELBENCH, make_case, mixed, store
from tests.support import kbench, rows
from tests.toy import write_op


def test_case_files_are_found_beside_a_run_but_not_in_runs_or_other_tools_folders(tmp_path):
    for name in ("", "deep", "old", "kbench-runs", "node_modules", ".hidden", "env"):
        (tmp_path / name).mkdir(exist_ok=True)
        write_op(tmp_path / name)
    for marker in ("run.json", "old/run.json", "env/pyvenv.cfg"):
        (tmp_path / marker).write_text("{}")
    found = find_case_files([tmp_path], Problems())
    assert found == [tmp_path / "double.yaml", tmp_path / "deep/double.yaml"]


def test_stored_runs_are_found_once_each_through_links_and_in_numerical_order(tmp_path):
    run = mixed(tmp_path).path
    for name in ("shard-10", "shard-2"):
        shutil.copytree(run, tmp_path / "night" / name)
    (tmp_path / "night/shard-3").symlink_to(run)
    (tmp_path / "night/up").symlink_to(tmp_path / "night")
    names = [folder.name for folder in find_runs(tmp_path / "night")]
    assert names == ["shard-2", "shard-3", "shard-10"]


def test_a_stored_run_does_not_make_the_tree_dirty_for_run_or_compare(tmp_path):
    repo = Repo(tmp_path)
    repo.commit({"a.py": ""})

    def dirty():
        repository = Repository(tmp_path)
        return repository.work_tree().dirty, repository.resolve(".").dirty

    repo.write({"kbench-runs/1/run.json": "{}"})
    assert dirty() == (False, False)
    repo.write({"b.py": ""})
    assert dirty() == (True, True)


def test_compare_and_history_give_the_protocols_own_statistic(tmp_path):
    (row, _) = store(tmp_path / "run", [make_case(tmp_path)], method=KERNELBENCH).results
    assert row.mean_ns != row.median_ns
    compared = rows(kbench("compare", "--runs", tmp_path / "run", tmp_path / "run", "--json"))[0]
    assert list(compared["base"]) == [
        "status",
        "reason",
        "median_ns",
        "warnings",
        "tunables",
        "sources",
        "peak_bytes",
        "launches",
        "idle_share",
    ]
    series = rows(kbench("history", tmp_path / "run", "--json"))[0]
    assert compared["base"]["median_ns"] == series["points"][0]["median_ns"] == row.mean_ns


SERVED = """
import os
from kbench.model.outcome import Failure

class Counter:
    def __init__(self, log, refuses):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        if refuses:
            raise Failure("skipped", "no toolchain")

    def fail(self, status):
        raise Failure(status, "as asked")
"""


def test_a_worker_is_replaced_after_a_failure_but_not_a_skip_or_a_failed_start(
    tmp_path, monkeypatch
):
    (tmp_path / "served.py").write_text(SERVED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def starts(spawner, refuses, *statuses):
        log = tmp_path / f"{refuses}{statuses[0]}"
        with RestartingWorker(spawner, "served:Counter", log, refuses) as worker:
            for status in statuses:
                with pytest.raises(Failure, match="no toolchain" if refuses else "as asked"):
                    worker.call("fail", status)
        return len(log.read_text().split())

    with Spawner() as spawner:
        assert starts(spawner, False, "skipped", "skipped") == 1
        assert starts(spawner, False, "runtime_error", "skipped", "skipped") == 2
        assert starts(spawner, True, "skipped", "skipped") == 1
