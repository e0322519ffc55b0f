"""Tensors of more than 2**31 elements, which only a GPU gets through in a test's time."""

import importlib

import pytest
import torch

from kernels.skip_layernorm.reference import skip_layernorm as reference
from tests.gate.rig import assert_passes
from tests.support import kbench, rows

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("op", ["repeat_interleave", "tile_reverse"])
@pytest.mark.parametrize("language", ["triton", "cuda"])
def test_data_movement(op, language):
    pytest.importorskip("cupy" if language == "cuda" else language)
    chosen = "--case", "beyond-int32", "--impl", language
    found = rows(kbench("check", op, *chosen, "--json"))
    assert [(row["status"], row["reason"]) for row in found] == 2 * [("checked", None)]


@pytest.mark.parametrize("language", ["triton", "cuda"])
def test_the_last_rows_of_skip_layernorm(language):
    """Called directly: no card holds a float64 oracle of this size."""
    half = {"dtype": torch.float16, "device": "cuda"}
    x = torch.randn((1 << 19) + 3, 4096, **half)
    tensors = {"x": x, "skip": x, "gamma": torch.randn(4096, **half), "out": torch.zeros_like(x)}
    arguments = tensors
    if language == "cuda":
        from_dlpack = pytest.importorskip("cupy").from_dlpack
        arguments = {name: from_dlpack(tensor) for name, tensor in tensors.items()}
    launcher = importlib.import_module(f"kernels.skip_layernorm.{language}_kernel")
    launcher.skip_layernorm(**arguments, dtypes=dict.fromkeys(tensors, "float16"))
    torch.cuda.synchronize()

    last = {"x": x[-8:], "skip": x[-8:], "gamma": tensors["gamma"]}
    assert_passes({"out": tensors["out"][-8:]}, reference, last, {})
