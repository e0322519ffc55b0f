"""What kbench writes and accepts, held against the publisher's schemas and examples."""

import functools
import json
import re
import shutil

import jsonschema
import pytest
import yaml

import kbench as api
from kbench.model.options import Selection
from kbench.spec.load import load_cases
from kbench.store.digests import manifest_digest
from kbench.store.upgrade import format_1_digest
from kbench.store.workload import describe_work
from tests.records.samples import mixed
from tests.support import ROOT, kbench, published
from tests.toy import write_op

KINDS = {
    "OperationSpec",
    "WorkloadCase",
    "ImplementationRevision",
    "BenchmarkProtocol",
    "ExecutionEnvironment",
    "BenchmarkRun",
}


def manifests_in(value):
    if isinstance(value, dict) and {"apiVersion", "kind", "spec"} <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from manifests_in(item)


@functools.cache
def validator_of(kind):
    name = re.sub(r"(?<!^)(?=[A-Z])", "-", kind).lower()
    schema = json.loads(published(f"kernelindex/schemas/{name}.v1alpha1.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def conforming_kinds(documents):
    manifests = list(manifests_in(documents))
    for manifest in manifests:
        validator_of(manifest["kind"]).validate(manifest)
    return {manifest["kind"] for manifest in manifests}


def documents_in(folder):
    return [json.loads(path.read_text()) for path in folder.glob("*/*.json")]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same work twice, with a kernel that fails and a shape that the schema cannot hold."""
    folder = tmp_path_factory.mktemp("real")
    wrong = "def wrong(x):\n    return x\n"
    file = write_op(folder, wrong, ["good", "wrong"], sizes=(4096, 0))
    for name in ("first", "second"):
        assert kbench("run", file, "--out", folder / name).returncode == 1
    return folder / "first", folder / "second"


def test_every_manifest_of_a_run_passes_the_schemas(runs, tmp_path):
    assert conforming_kinds(documents_in(runs[0])) >= KINDS
    assert conforming_kinds(documents_in(mixed(tmp_path, "../<b>[red]|é").path)) >= KINDS


def test_a_second_run_has_the_same_digests(runs):
    first, second = (
        [
            (r.workload_digest, r.implementation_digest, r.protocol_digest, r.environment_digest)
            for r in api.load(folder).results
        ]
        for folder in runs
    )
    assert first == second and all(map(all, first))


def test_the_published_digests_are_reproduced():
    record = json.loads(published("samples/kernelindex_sdpa_h100.json").read_text())
    for part in ("protocol", "environment"):
        assert manifest_digest(record[part]) == record["run"]["spec"][f"{part}Digest"]


def workloads(path, **selection):
    cases = load_cases([str(path)], Selection(**selection))
    return {case.name: describe_work(case).workload.digest for case in cases}


def test_the_original_bench_json_has_the_workloads_of_the_shipped_file():
    theirs = workloads(published("samples/bench-json/skip_layernorm.json"), op="skip_layernorm")
    ours = workloads(ROOT / "cases/skip_layernorm.yaml")
    assert len(set(theirs.values())) == 23
    assert theirs == {name: ours[name] for name in theirs}


@pytest.mark.parametrize(
    ("op", "name", "in_format_1", "today"),
    [
        (
            "skip_layernorm",
            "skip-layernorm-f32-256x128",
            "4949108dd3bf232116d1a8fff7b336fe0da6bec2dd7119988bbd839897046ebb",
            "8f8c14788ee80dfda63be3bfa9bce6d21f77c38f82a60fa719ee1b9853d0182f",
        ),
        (
            "tile_reverse",
            "loom-64",
            "1593b0425bae4fed40317138b93bdc125997f112952279f15e53f58a36a86ae6",
            "ba383a18252fc82878c7a45d6873d5425873ee94d9a4ad572e3021ec30b68ee5",
        ),
    ],
)
def test_workload_digests_never_change(op, name, in_format_1, today):
    """A new value here would start every user's history again, unless readers upgrade the old."""
    (work,) = map(describe_work, load_cases([op], Selection(cases=(name,))))
    assert work.workload.digest == f"sha256:{today}"
    assert format_1_digest(work) == f"sha256:{in_format_1}"


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_bundle_conforms_and_its_digests_resolve(runs, tmp_path, suffix):
    file = tmp_path / f"bundle.{suffix}"
    assert kbench("export", *runs, "--out", file).returncode == 0
    bundle = (json.loads if suffix == "json" else yaml.safe_load)(file.read_text())
    example = yaml.safe_load(published("kernelindex/examples/submission.yaml").read_text())
    assert bundle.keys() == example.keys()
    assert conforming_kinds(bundle) >= KINDS
    known = {manifest_digest(manifest) for manifest in manifests_in(bundle)}
    assert len(bundle["runs"]) == 12
    for record in bundle["runs"]:
        wanted = {value for key, value in record["run"]["spec"].items() if key.endswith("Digest")}
        assert len(wanted) == 4 and wanted <= known
    assert kbench("validate", file).returncode == 0


def test_the_publishers_examples_are_accepted():
    examples = published("kernelindex/examples")
    files = [path for path in examples.glob("*.yaml") if path.stem != "submission"]
    result = kbench("validate", *files, published("samples/kernelindex_sdpa_h100.json"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("a valid") == len(files) + 1


@pytest.mark.parametrize(
    "name", ["bad-digest", "ambiguous-duration", "unknown-field", "duplicate-key"]
)
def test_the_publishers_invalid_examples_are_rejected(name):
    result = kbench("validate", published(f"kernelindex/examples/invalid/{name}.yaml"))
    assert result.returncode == 2 and name in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("part", ["samples_digest", "workload_digest"])
@pytest.mark.parametrize("damage", ["edit", "delete"])
def test_a_damaged_object_is_noticed(runs, tmp_path, part, damage):
    copy = shutil.copytree(runs[0], tmp_path / "copy")
    assert kbench("validate", copy).returncode == 0
    digest = getattr(api.load(copy).results[0], part).removeprefix("sha256:")
    file = copy / "objects" / f"{digest}.json"
    if damage == "delete":
        file.unlink()
    else:
        file.write_text(re.sub(r"(?<=[\[ ])(\d{3})", r"1\1", file.read_text()))
    result = kbench("validate", copy)
    assert result.returncode == 2 and digest[:12] in result.stderr
