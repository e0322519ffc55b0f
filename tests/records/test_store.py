import errno
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from kbench.errors import InputError, MachineError
from kbench.model.outcome import KernelReport, Outcome, SourceFile
from kbench.store import reader
from kbench.store.digests import digest_of
from kbench.store.folder import check_writable
from kbench.store.writer import RunWriter
from tests.records.samples import (
    CEILINGS,
    COMMIT,
    GPU,
    KERNELBENCH,
    make_case,
    mixed,
    passed,
    settings,
    store,
)
from tests.support import ROOT


def test_a_stored_run_reads_back_as_it_was_written(tmp_path):
    written = mixed(tmp_path)
    loaded = reader.load(tmp_path / "run")
    assert loaded.results == written.results
    assert (loaded.ceilings, loaded.ceilings.launch_ns) == (CEILINGS, 3200.0)
    assert (loaded.method, loaded.started_at) == (written.method, written.started_at)
    assert (loaded.commit, loaded.dirty, loaded.complete) == (COMMIT, False, True)
    assert loaded.environment.device == replace(written.environment.device, uuid=None)
    assert {path.name for path in loaded.path.iterdir()} == {"run.json", "records", "objects"}


def test_only_timed_and_failed_rows_have_records(tmp_path):
    run = mixed(tmp_path)
    for row in run.results:
        record = reader.record(row)
        assert (record is None) == (row.status in ("checked", "skipped"))
        if record:
            labels = record["run"]["metadata"]["labels"]
            assert (labels["case"], labels["implementation"]) == (row.case, row.implementation)
            assert ("timing" in record["run"]["spec"]) == (row.status == "passed")


def test_a_failed_row_keeps_no_time(tmp_path):
    wrong = passed(speedup=2.0, status="suspected_reward_hack", reason="it cached its result")
    row = store(tmp_path / "run", [make_case(tmp_path)], lambda *_: wrong).results[1]
    assert (row.median_ns, row.speedup, row.samples_digest) == (None, None, None)


def test_raw_samples_are_kept_exactly_and_in_order(tmp_path):
    outcome = passed()
    row = store(tmp_path / "run", [make_case(tmp_path)], lambda *_: outcome).results[0]
    assert reader.samples_ns(row) == outcome.timing.samples_ns


def test_listings_and_binaries_become_objects(tmp_path):
    kernel = KernelReport("k", "sm_90", "nvrtc", (4, 1), registers=0, listing="LDG", binary=b"\0")
    run = store(tmp_path / "run", [make_case(tmp_path)], lambda *_: passed(kernels=(kernel,)))
    report = json.loads(reader.read_object(run.path, run.results[0].compile_report_digest))
    (entry,) = report["kernels"]
    assert (entry["registers"], entry["grid"]) == (0, [4, 1])
    assert (run.path / entry["listing"]["uri"]).read_text() == "LDG"
    assert (run.path / entry["binary"]["uri"]).read_bytes() == b"\0"


def test_the_kernelbench_protocol_gives_the_published_shape(tmp_path):
    cases = [make_case(tmp_path)]
    run = store(tmp_path / "run", cases, lambda *_: passed(count=100), method=KERNELBENCH)
    spec = reader.record(run.results[0])["run"]["spec"]
    assert (spec["timing"]["primaryStatistic"], spec["timing"]["samples"]) == ("mean", 100)
    assert set(spec["timing"]["latencyNs"]) == {"mean", "minimum", "maximum", "confidence95"}
    assert spec["measurements"][0]["statistic"] == "std"


def test_nothing_stored_names_this_machine(tmp_path):
    run = mixed(tmp_path)
    everything = b"".join(path.read_bytes() for path in run.path.rglob("*.*"))
    assert b"secret" not in everything
    assert str(tmp_path).encode() not in everything


def test_a_run_is_never_overwritten(tmp_path):
    cases = [make_case(tmp_path)]
    before = (store(tmp_path / "run", cases).path / "run.json").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        store(tmp_path / "run", cases)
    assert (tmp_path / "run/run.json").read_bytes() == before


def test_default_folders_are_new_each_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {store(None, [make_case(tmp_path)]).path for _ in range(3)}
    assert len(paths) == 3
    assert {path.parent.name for path in paths} == {"kbench-runs"}


def test_an_output_under_a_file_is_refused_early(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is not a folder"):
        check_writable(tmp_path / "file/run")


KILLED = """
import os, signal, sys
from pathlib import Path
from tests.records.samples import *
cases = [make_case(Path(sys.argv[1]), name) for name in "abc"]
writer = RunWriter(Path(sys.argv[1], "run"), **settings(cases))
for case in cases:
    writer.add(case, case.reference, passed())
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_rows_survive_sigkill_and_resume_adds_the_rest(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    partial = reader.load(tmp_path / "run")
    assert ([row.case for row in partial.results], partial.complete) == (["a", "b", "c"], False)

    cases = [make_case(tmp_path, name) for name in "abc"]
    with RunWriter(tmp_path / "run", resume=True, **settings(cases)) as writer:
        for case in cases:
            assert writer.done(case, case.reference) in partial.results
            assert writer.done(case, case.candidates[0]) is None
            writer.add(case, case.candidates[0], passed(5.0))
        writer.finish()
    whole = reader.load(tmp_path / "run")
    assert [row.implementation for row in whole.results] == ["reference", "fast"] * 3
    assert whole.complete


def test_resume_names_what_changed(tmp_path):
    case, helper = make_case(tmp_path), tmp_path / "kernel.cu"
    helper.write_text("one")
    sources = (SourceFile(helper, digest_of(b"one"), 3),)
    store(tmp_path / "run", [case], lambda *_: passed(sources=sources))
    helper.write_text("two")
    upgraded = replace(GPU, torch="3.0")
    changed = settings([make_case(tmp_path, n=8)], environment=upgraded, method=KERNELBENCH)
    with pytest.raises(InputError) as caught:
        RunWriter(tmp_path / "run", resume=True, **changed)
    for part in ("machine changed", "protocol changed", "workload of scale: vec", "kernel.cu"):
        assert part in str(caught.value)


def test_two_writers_cannot_share_a_folder(tmp_path):
    given = settings([make_case(tmp_path)])
    with RunWriter(tmp_path / "run", **given), pytest.raises(InputError, match="another"):
        RunWriter(tmp_path / "run", resume=True, **given)


def test_a_later_result_replaces_the_row_and_its_record(tmp_path):
    case = make_case(tmp_path)
    with RunWriter(tmp_path / "run", **settings([case])) as writer:
        writer.add(case, case.reference, passed())
        writer.add(case, case.reference, Outcome("skipped", "no memory"))
    assert [row.status for row in reader.load(writer.path).results] == ["skipped"]
    assert not list(writer.path.glob("records/*"))


def test_a_full_disk_is_the_machines_fault_and_spoils_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    case = make_case(tmp_path)
    with RunWriter(tmp_path / "run", **settings([case])) as writer:
        first = writer.add(case, case.reference, passed())
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(MachineError, match="disk is full"):
            writer.add(case, case.candidates[0], passed(5.0))
    assert reader.load(writer.path).results == (first,)
    assert not list(writer.path.glob(".*"))
