"""The cupy language, on a mock of CuPy over host memory."""

import sys

import pytest
import torch

from kbench.engine.inputs.tensors import GuardedBuffer
from kbench.model.outcome import Failure
from kbench.plugins import Device, DeviceInfo, Unavailable
from kbench_backends.languages.cupy import CupyLanguage
from tests.backends import mocks


def open_language():
    return CupyLanguage(Device(1, DeviceInfo(vendor="", product="", architecture="")))


@pytest.fixture(params=[13, 14])
def cupy(request, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", mocks.cupy(request.param))
    return sys.modules["cupy"]


def test_launches_follow_torchs_stream(cupy, monkeypatch):
    mocks.TorchCuda(monkeypatch, mocks.H100)
    language = open_language()
    assert cupy.cuda.device == 1
    assert language.launching() is cupy.cuda.Stream.null
    with torch.cuda.stream(torch.cuda.Stream(1)):
        assert language.launching().ptr == 77
        assert language.handle("stream") is language.launching()


@pytest.mark.parametrize("shape", [(2, 3), (), (0, 3)])
@pytest.mark.parametrize(
    ("dtype", "seen_as"),
    [(torch.float16, "float16"), (torch.bfloat16, "uint16"), (torch.bool, "bool")],
)
def test_arrays_share_torchs_memory_both_ways(cupy, shape, dtype, seen_as):
    language = open_language()
    buffer = GuardedBuffer(shape, dtype, "cpu", writable=True)
    buffer.tensor.fill_(1)
    array = language.share(buffer).argument
    assert (array.shape, array.dtype.name) == (shape, seen_as)
    array.values[...] = 0
    assert not buffer.tensor.any()
    assert buffer.overrun() is None

    back = language.adopt("out", array, dtype).tensor
    assert (back.shape, back.dtype) == (shape, dtype)
    assert not back.numel() or back.data_ptr() == buffer.tensor.data_ptr()


def test_an_array_has_its_buffers_strides(cupy):
    buffer = GuardedBuffer((3, 2), torch.float32, "cpu", writable=True, strides=(5, 2))
    buffer.tensor.copy_(torch.arange(6).view(3, 2))
    array = open_language().share(buffer).argument
    assert (array.strides, array.values.tolist()) == ((20, 8), buffer.tensor.tolist())


def test_a_returned_array_of_another_dtype_is_not_reinterpreted(cupy):
    language = open_language()
    returned = cupy.empty((4,), "float16")
    assert language.adopt("out", returned, torch.bfloat16).tensor.dtype == torch.float16


def test_a_reversed_view_is_refused_before_torch_sees_it(cupy):
    language = open_language()
    returned = cupy.empty((4,), "float32")
    returned.values = returned.values[::-1]
    with pytest.raises(Failure, match="negative stride"):
        language.adopt("out", returned, torch.float32)


def test_a_missing_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(torch.version, "cuda", "12.6")
    monkeypatch.setattr(torch.version, "hip", None)
    with pytest.raises(Unavailable, match=r"kbench-gpu\[cuda12\]"):
        open_language()


@pytest.mark.parametrize("kind", ["ImportError", "TypeError"])
def test_a_broken_cupy_gives_its_own_error(monkeypatch, tmp_path, kind):
    (tmp_path / "cupy.py").write_text(f"raise {kind}('libcudart.so.12 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(Unavailable, match="libcudart"):
        open_language()
