"""The newer kinds of case through every command, with the tensors off the host."""

import json
from functools import partial

import pytest
import safetensors.torch
import torch

from kbench import load
from kbench.spec.load import load_cases
from kbench.store.workload import describe_work
from tests.compare.repository import Repo
from tests.gpu import GPU
from tests.support import backends, kbench, rows
from tests.toy import by_name
from tests.workloads.op import X, write

LAYER = """
class Reference(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.rand(width))

    def forward(self, x, table, order):
        return (x * self.gain @ table)[order]

def make(rows):
    return {"order": torch.randperm(rows)}

def pack(table, copies=1):
    return {"packed": table.T.contiguous()}

def fused(x, gain, packed, order, copies=1):
    wide = [x.new_ones(1 << 14) for _ in range(copies)]
    return F.linear(x * gain * wide[-1][0], packed)[order]
"""
TUNING = "tunables: {copies: 1}, tunableSpace: {copies: [1, 100]}"
FUSED = f"fused: {{source: k.py:fused, setup: k.py:pack, {TUNING}}}"
EVERYTHING = """
generate: k.py:make
vars: {rows: 8}
init: [64]
pass: backward
grad: [x]
inputs:
  x: {shape: [8, 64], strides: [192, 1], dtype: float32, dist: normal}
  table: {data: {kind: file, path: table.safetensors}, static: true}
"""


def layer(folder, source=LAYER, case=EVERYTHING, seed=0):
    file = write(
        folder, source, [FUSED, "module: k.py:Reference"], case, reference="k.py:Reference"
    )
    table = torch.randn(64, 16, generator=torch.Generator().manual_seed(seed))
    safetensors.torch.save_file({"table": table}, folder / "table.safetensors")
    return file


@pytest.fixture(scope="module", params=["standin", pytest.param(GPU, marks=pytest.mark.gpu)])
def command(request, tmp_path_factory):
    plugin = backends(tmp_path_factory.mktemp("plugin"), standin="tests.standin.device:StandIn")

    def run(*arguments, **options):
        result = kbench(*arguments, "--backend", request.param, "--json", env=plugin, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    return run


def test_run_report_and_export(command, tmp_path):
    found = by_name(rows(command("run", layer(tmp_path), "--out", out := tmp_path / "run")))
    assert found["fused"]["peak_bytes"] > 1 << 16 > found["reference"]["peak_bytes"] > 0
    for form in ("table", "markdown", "csv", "html"):
        assert "peak" in kbench("report", out, "--format", form).stdout
    bundle = tmp_path / "bundle.json"
    assert kbench("export", out, "--out", bundle).returncode == 0
    assert kbench("validate", bundle, out).returncode == 0
    exported = json.loads(bundle.read_text())
    assert exported["workloads"][0]["spec"]["tensors"]["x"]["strides"] == [192, 1]
    figures = {m["metric"]: m["value"] for m in exported["runs"][1]["run"]["spec"]["measurements"]}
    assert figures["peak_memory"] == found["fused"]["peak_bytes"] and figures["setup_time"] > 0
    assert rows(command("run", tmp_path / "c.yaml", "--out", out, "--resume")) == list(
        found.values()
    )


def test_compare_reads_ignored_weights_and_says_that_memory_changed(command, tmp_path):
    repo = Repo(tmp_path)
    layer(repo.root)
    base = repo.commit({".gitignore": "*.safetensors\n"})
    layer(repo.root, LAYER.replace("1 << 14", "1 << 15"))
    options = "--impl", "fused", "--threshold", "500"
    found = by_name(rows(command("compare", base, ".", "c.yaml", *options, cwd=repo.root)))
    assert found["reference"]["changes"] == []
    assert found["fused"]["changes"][0].startswith("peak memory ")
    assert found["fused"]["head"]["peak_bytes"] - found["fused"]["base"]["peak_bytes"] == 1 << 16


def test_tune(command, tmp_path):
    (row,) = rows(command("tune", layer(tmp_path)))
    assert [trial["status"] for trial in row["trials"]] == ["passed", "passed"]


def digests_of(folder, *files):
    """The workload digest of each file's case."""
    for number, file in enumerate(files):
        file.write_text(f"op: same\n{file.read_text()}".replace("name: c", f"name: c{number}"))
    done = kbench("run", *files, "--impl", "reference", "--budget", "0.01", "--out", folder / "run")
    assert done.returncode == 0, done.stdout + done.stderr
    return [row.workload_digest for row in load(folder / "run").results]


def test_all_that_changes_the_work_changes_the_digest(tmp_path):
    changes = [
        {},
        {"seed": 1},
        {"source": LAYER.replace("torch.rand(", "torch.randn(")},
        {"source": LAYER.replace("randperm(rows)", "randperm(rows).flip(0)")},
        *(
            {"case": EVERYTHING.replace(old, new)}
            for old, new in [
                ("backward", "full"),
                ("backward", "forward"),
                ("grad: [x]", ""),
                ("192", "128"),
                ("static: true", "static: false"),
            ]
        ),
        {"source": f"# A comment.\n{LAYER}"},
    ]
    *different, commented = digests_of(
        tmp_path, *(layer(tmp_path / str(n), **c) for n, c in enumerate(changes))
    )
    assert len(set(different)) == len(different) and commented == different[0]


def test_other_spellings_of_a_plain_case_keep_its_digest(tmp_path):
    plain = f"inputs: {{{X}}}\noutputs: {{out: {{dtype: float32}}}}"
    spellings = [
        plain.partition("\n")[0],
        plain.replace("normal", "normal, strides: [64, 1]") + "\npass: forward",
    ]
    file = partial(write, source="def reference(x): return -x")
    files = [file(tmp_path / str(n), case=case) for n, case in enumerate([plain, *spellings])]
    found = digests_of(tmp_path, *files)
    assert set(found) == {describe_work(load_cases([files[0]])[0]).workload.digest}
