"""`kbench validate` refuses what KernelIndex refuses, and warns of what it rates lower."""

import copy
import json
from functools import reduce
from operator import getitem

import pytest
import yaml
from click.testing import CliRunner

from kbench.cli.validate import command as validate
from kbench.errors import InputError
from kbench.store.bundle import make_bundle
from kbench.store.digests import manifest_digest
from tests.records.samples import make_case, store

RUN = ("runs", 0, "run")
SPEC = (*RUN, "spec")
CODE = ("implementations", 0, "manifest", "spec")


def own_bundle(folder):
    run = store(folder / "run", [make_case(folder, candidates=())])
    return json.loads(json.dumps(make_bundle([run], "MIT").document))


@pytest.fixture
def bundle(tmp_path):
    return own_bundle(tmp_path)


def put(*path, **fields):
    """A change to a bundle. None removes a field."""

    def change(bundle):
        target = reduce(getitem, path, bundle)
        target |= fields
        for key in (key for key, value in fields.items() if value is None):
            del target[key]
        record, (code,) = bundle["runs"][0], bundle["implementations"]
        record["run"]["spec"]["implementationDigest"] = manifest_digest(code["manifest"])
        record["run"]["spec"]["environmentDigest"] = manifest_digest(record["environment"])

    return change


def second_operation(name, **axis):
    def change(bundle):
        first = bundle["operations"][0]
        first["metadata"]["name"] = "a-b"
        bundle["operations"].append(second := copy.deepcopy(first))
        second["metadata"]["name"] = name
        second["spec"]["axes"]["half"] = {"role": "derived", "type": "integer", **axis}

    return change


def as_a_suite(bundle):
    (workload,) = bundle["workloads"]
    workload["kind"] = "WorkloadSuite"
    workload["spec"] = {
        "operationSpecDigest": workload["spec"]["operationSpecDigest"],
        "cases": [{"externalId": "first", "axes": {"x_0": 8}}],
        "correctness": {"comparator": "allclose"},
        "aggregation": {"metric": "latency", "statistic": "geomean"},
    }
    bundle["runs"][0]["run"]["spec"]["workloadDigest"] = manifest_digest(workload)


def project(name, slug):
    def change(bundle):
        bundle["projects"][0]["metadata"]["name"] = name
        bundle["implementations"][0]["projectSlug"] = slug

    return change


def figure(metric, value):
    return [{"metric": metric, "unit": "ns", "statistic": "std", "value": value}]


def emptied(bundle):
    for entries in bundle.values():
        entries.clear()


# Each change, and the cause that is given. With None, the bundle is still valid.
CHANGES = {
    "as exported": (put(), None),
    "derived axis": (second_operation("other", expression="x_0 // 2"), None),
    "derived axis, no expression": (second_operation("other"), "needs an expression"),
    "operations' names meet": (second_operation("a_b", expression="2"), "also filed as a-b"),
    "a suite": (as_a_suite, None),
    "no manifest": (emptied, "holds no manifest"),
    "project by its slug": (project("my_lib.v2", "my-lib-v2"), None),
    "project by no slug": (project("my_lib", "mylib"), "it has: my-lib"),
    "100 emoji": (put(*RUN, "metadata", title=100 * "🙂"), None),
    "101 emoji": (put(*RUN, "metadata", title=101 * "🙂"), "at most 200 characters"),
    "NUL": (put(*RUN, "metadata", title="a\0b"), "no NUL"),
    "bad port": (put("projects", 0, "spec", homepage="https://a.org:x"), "https address"),
    "space in a host": (put("projects", 0, "spec", homepage="https://a b.org"), "https address"),
    "inexact duration": (put(*SPEC, "timing", "latencyNs", mad="1.005 us"), "such as 1005"),
    "passed, no figure": (put(*SPEC, timing=None, measurements=None), "needs a timing"),
    "failed, no figure": (put(*SPEC, timing=None, measurements=None, status="timeout"), None),
    "negative latency": (put(*SPEC, measurements=figure("latency", -1)), "cannot be negative"),
    "negative other figure": (put(*SPEC, measurements=figure("skew", -1)), None),
    "negative primary": (put(*SPEC, timing=None, measurements=figure("skew", -1)), "negative"),
    "too many samples": (put(*SPEC, "timing", samples=2**31), "can store"),
    "long driver": (put("runs", 0, "environment", "spec", "software", driver="9" * 12), "store"),
}


def aliases(count):
    def write(bundle):
        bundle["projects"][0]["metadata"]["authors"] = (1 + count) * [{"name": "a team"}]
        return yaml.safe_dump(bundle).encode()

    return write


def merged(bundle):
    return yaml.safe_dump(bundle).replace("status: passed", "<<: {status: passed}").encode()


SPELLINGS = {
    "byte-order mark": (lambda bundle: json.dumps(bundle).encode("utf-8-sig"), None),
    "CRLF": (lambda bundle: yaml.safe_dump(bundle, line_break="\r\n").encode(), None),
    "CR": (lambda bundle: yaml.safe_dump(bundle, line_break="\r").encode(), "carriage return"),
    "UTF-16": (lambda bundle: json.dumps(bundle).encode("utf-16"), "only UTF-8"),
    "comment": (lambda bundle: f"// mine\n{json.dumps(bundle)}".encode(), "line 1: .*comments"),
    "merge": (merged, "does not merge"),
    "99 aliases": (aliases(99), None),
    "100 aliases": (aliases(100), "only 100 copies"),
}


def warnings_of(raw, folder):
    (file := folder / "bundle.yaml").write_bytes(raw)
    return CliRunner().invoke(validate, [str(file)], catch_exceptions=False).stderr


def expect(cause, raw, folder):
    if cause is None:
        assert "repository or source" not in warnings_of(raw, folder)
    else:
        with pytest.raises(InputError, match=cause):
            warnings_of(raw, folder)


@pytest.mark.parametrize("name", CHANGES)
def test_rules(name, bundle, tmp_path):
    change, cause = CHANGES[name]
    change(bundle)
    expect(cause, json.dumps(bundle).encode(), tmp_path)


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name, bundle, tmp_path):
    write, cause = SPELLINGS[name]
    expect(cause, write(bundle), tmp_path)


def test_a_lone_manifest_has_a_size_limit(bundle, tmp_path):
    raw = json.dumps(bundle["projects"][0]).encode()
    assert warnings_of(raw.ljust(1 << 20), tmp_path) == ""
    expect("may have 1,048,576 bytes", raw.ljust(1 + (1 << 20)), tmp_path)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (put(), None),
        (put(*CODE, licensing={"declared": "mit"}), None),
        (put(*CODE, licensing={"declared": "mine", "concluded": "(MIT OR Apache-2.0)"}), None),
        (put(*CODE, licensing={"declared": "mit OR Apache-2.0"}), "is not an SPDX expression"),
        (put(*CODE, licensing={"declared": "Apache 2"}), "is not an SPDX expression"),
        (put(*CODE, licensing={}), "no licence"),
        (put(*CODE, buildVariants=[]), "no install recipe"),
        (put(*CODE, source=None, projectRevision={}), "no repository or source"),
        (put(*SPEC, "timing", rawSamples=None), "will not say reproducible"),
        (put(*SPEC, status="timeout"), "no rank"),
    ],
)
def test_policies(change, warning, bundle, tmp_path):
    change(bundle)
    lines = warnings_of(json.dumps(bundle).encode(), tmp_path).splitlines()
    assert [warning in line for line in lines] == ([True] if warning else [])
