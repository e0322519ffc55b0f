"""A stored run of format version 1 opens whole. Never regenerate or edit `format1`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

import kbench as api
from kbench.model.options import Selection
from kbench.spec.load import load_cases
from kbench.store.bundle import make_bundle
from kbench.store.digests import read_object
from kbench.store.git import WorkTree
from kbench.store.reader import record, samples_ns
from kbench.store.writer import RunWriter
from tests.records.samples import COMMIT, passed, settings, store
from tests.support import kbench, rows

RUN = Path(__file__).with_name("format1")
CASE_FILE = """
reference: double.py:reference
candidates:
  opencl: double_opencl.py:run@opencl
  wrong: double.py:wrong
  declines: double.py:declines
cases:
  - name: vec
    sweep: {n: [65536]}
    inputs: {x: {shape: [n], dtype: float32, dist: normal}}
    outputs: {out: {shape: [n], dtype: float32}}
"""


def test_every_row_and_sample_is_there():
    run = api.load(RUN)
    assert run.complete and run.commit == "da6994bf9d1b7385d3fa63b0d617c5bd16a37f66"
    assert (run.environment.backend, run.method.protocol) == ("cpu", "cold")
    assert [(r.implementation, r.status, r.median_ns, len(samples_ns(r))) for r in run.results] == [
        ("reference", "passed", 50154, 164),
        ("opencl", "passed", 84633, 152),
        ("wrong", "incorrect_numerical", None, 0),
        ("declines", "skipped", None, 0),
    ]
    _, opencl, wrong, declines = run.results
    assert median(samples_ns(opencl)) == opencl.median_ns
    assert opencl.speedup == 0.6670168741716894 and opencl.kernels[0].name == "twice"
    assert opencl.point == {"n": 65536} and opencl.roofline and run.ceilings.bytes_per_s
    assert "65,534 of 65,536" in wrong.reason and declines.reason == "only matrices"
    assert record(wrong)["run"]["spec"]["status"] == "incorrect_numerical"


@pytest.mark.parametrize(
    "command",
    [
        ["validate"],
        ["export"],
        ["history"],
        ["report", "--format=html"],
        ["compare", "--runs", RUN],
    ],
    ids=lambda command: command[0],
)
def test_every_command_reads_it(command):
    result = kbench(*command, RUN)
    assert result.returncode == 0 and result.stdout, result.stderr


def test_its_export_is_valid_and_leaves_it_as_it_was(tmp_path):
    copy = shutil.copytree(RUN, tmp_path / "copy")
    assert kbench("export", copy, "--out", tmp_path / "bundle.yaml").returncode == 0
    result = kbench("validate", tmp_path / "bundle.yaml")
    assert result.returncode == 0, result.stderr
    assert contents(copy) == contents(RUN)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


@pytest.fixture
def case(tmp_path):
    """The fixture's own case, with its sources put back from its objects."""
    for source in {source for row in api.load(RUN).results for source in row.sources}:
        (tmp_path / source.path).write_bytes(read_object(RUN, source.digest))
    (tmp_path / "double.yaml").write_text(CASE_FILE)
    return load_cases([tmp_path / "double.yaml"], Selection())[0]


def as_before(case):
    old = api.load(RUN)
    return {
        "environment": old.environment,
        "method": old.method,
        "work_tree": WorkTree(case.file.parent, COMMIT),
    }


def test_a_new_run_of_the_same_work_matches_it(case, tmp_path):
    shutil.copytree(RUN, tmp_path / "nights/old")
    # Under another name, only the workload's digest can tie the two together.
    renamed = replace(case, name="renamed", candidates=())
    new = store(tmp_path / "nights/new", [renamed], lambda *_: passed(1e5), **as_before(case))
    old = api.load(RUN).results[0]
    assert old.workload_digest != record(old)["run"]["spec"]["workloadDigest"]
    assert old.implementation_digest == new.results[0].implementation_digest

    compared = api.compare(RUN, new.path, runs=True).results
    [matched] = [row for row in compared if row.implementation == "reference"]
    assert (matched.base.time_ns, matched.head.time_ns) == (old.time_ns, 1e5) and matched.speedup
    series = rows(kbench("history", tmp_path / "nights", "--json"))
    assert [len(each["points"]) for each in series if each["implementation"] == "reference"] == [2]


def test_an_interrupted_run_is_resumed(case, tmp_path):
    copy = shutil.copytree(RUN, tmp_path / "copy")
    index = json.loads((copy / "run.json").read_text())
    index |= {"complete": False, "results": index["results"][:1]}
    (copy / "run.json").write_text(json.dumps(index))

    other = replace(case, attrs={"alpha": 2})
    with pytest.raises(api.InputError, match="the workload of"):
        RunWriter(copy, resume=True, **settings([other], **as_before(case)))
    with RunWriter(copy, resume=True, **settings([case], **as_before(case))) as writer:
        writer.add(case, case.candidates[0], passed())
        writer.finish()
    first, second = api.load(copy).results
    assert first.median_ns == 50154 and first.workload_digest == second.workload_digest
    assert kbench("validate", copy).returncode == 0
    assert len(make_bundle([api.load(copy)]).document["workloads"]) == 1


def test_an_edited_operation_is_noticed(tmp_path):
    copy = shutil.copytree(RUN, tmp_path / "copy")
    (file,) = copy.glob("objects/075ff0c2*")
    file.write_text(file.read_text().replace("derived", "variable"))
    result = kbench("validate", copy)
    assert result.returncode == 2 and file.name in result.stderr
