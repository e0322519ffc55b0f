"""Inductor is never eager torch under another name; and what a record says of attention."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from kbench.plugins import Device, DeviceInfo, Unavailable
from kbench_backends.languages.inductor import InductorLanguage
from kbench_backends.languages.torch import TorchLanguage
from kbench_backends.languages.triton import TritonLanguage
from tests.support import kbench, need_program, rows

# A matrix product, for which inductor builds no C++.
KERNELS = """
import torch

torch._dynamo.config.recompile_limit = 2
calls = 0

def reference(x):
    return x @ x

def right_only_if_compiled(x):
    return x @ x if torch.compiler.is_compiling() else x

@torch.compiler.disable
def _hidden(x):
    return x @ x

def opts_out(x):
    return _hidden(x)

def recompiles(x):
    global calls
    calls += 1
    return x @ x if calls > 0 else x  # a branch, since newer releases compile a bare count once
"""
CASES = """
reference: square.py:reference
candidates:
  compiled: square.py:right_only_if_compiled@inductor
  opts_out: square.py:opts_out@inductor
  recompiles: square.py:recompiles@inductor
cases:
  - name: square
    sweep: {n: [32, 40, 48]}
    inputs: {x: {shape: [n, n], dtype: float32, dist: normal}}
    outputs: {out: {dtype: float32}}
"""


def check(folder, *options, env=None):
    need_program("g++")
    (folder / "square.py").write_text(KERNELS)
    (folder / "square.yaml").write_text(CASES)
    result = kbench("check", folder / "square.yaml", *options, "--json", env=env, cold=bool(env))
    return [row for row in rows(result) if row["implementation"] != "reference"]


def test_more_shapes_than_dynamos_limit_are_all_compiled(tmp_path):
    assert [row["status"] for row in check(tmp_path, "--impl", "compiled")] == 3 * ["checked"]


def test_what_would_run_eagerly_gets_no_time(tmp_path):
    options = "--case", "square[n=32]", "--impl", "opts_out", "--impl", "recompiles"
    opts_out, recompiles = check(tmp_path, *options)
    assert opts_out["status"] == "skipped"
    assert "ran eagerly" in opts_out["reason"]
    assert recompiles["status"] in ("compile_error", "runtime_error")
    assert "recompile" in recompiles["reason"].lower()


def test_dynamo_switched_off_in_the_shell_is_noticed(tmp_path):
    options = "--case", "square[n=32]", "--impl", "recompiles"
    (row,) = check(tmp_path, *options, env={"TORCHDYNAMO_DISABLE": "1"})
    assert row["status"] == "skipped"
    assert "ran eagerly" in row["reason"]


@pytest.mark.parametrize("language", [InductorLanguage, TritonLanguage])
def test_missing_python_headers_are_the_machines_fault(language, monkeypatch, tmp_path):
    device = Device(0, DeviceInfo(vendor="", product="", architecture=""))
    device.torch_device, device.current_stream = "cuda:0", lambda: None
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    monkeypatch.setattr("os.environ", {"CC": "gcc"})
    with pytest.raises(Unavailable, match="python3-dev"):
        language(device)


def attention_labels(length, backend):
    device = Device(0, DeviceInfo(vendor="", product="", architecture=""))
    labels, q = {}, torch.ones(1, 2, length, 8)
    with sdpa_kernel(backend), TorchLanguage(device).record_labels(labels):
        scaled_dot_product_attention(q, q, q, is_causal=True)
    return labels


def test_the_attention_backend_is_noted_where_there_is_one(recwarn):
    assert attention_labels(4, SDPBackend.MATH) == {"sdpa_backend": "math"}
    assert attention_labels(4, SDPBackend.FLASH_ATTENTION) == {"sdpa_backend": "flash_attention"}
    if torch.__version__ >= "2.13":  # torch 2.11 refuses the call itself
        assert attention_labels(0, SDPBackend.FLASH_ATTENTION) == {}
