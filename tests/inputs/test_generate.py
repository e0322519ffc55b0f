"""A seeded tensor has the right distribution, and the same bytes everywhere and for ever."""

import hashlib
import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kbench.engine.inputs import generate as generator
from kbench.engine.inputs.elementary import standard_normal
from kbench.engine.inputs.generate import generate
from kbench.engine.inputs.stream import BitStream
from kbench.model.case import GENERATOR_VERSION, Fill, Input
from kbench.model.dtypes import DTYPES

FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
NUMBERS = [*FLOATS, *(name for name, dtype in DTYPES.items() if dtype.kind in ("int", "uint"))]
RARER = [name for name in DTYPES if name not in (*NUMBERS, "bool")]
COUNT = 70_001  # more than two chunks, and no whole number of words

NORMAL = Fill("normal", {"offset": 1.0, "scale": 20.0}, 1)
UNIFORM = Fill("uniform", {"low": -0.3, "high": 1.0}, 2)
WIDE = Fill("randint", {"low": 5, "high": 2**63 + 2**61}, 4)
PERMUTATION = Fill("permutation", seed=6)
WAVES = Fill("sin_cos", {"sin_step": 0.17, "cos_step": 0.31, "scale": 2.0, "offset": 0.5})

# Stored results name these bytes. A hash may change only together with the version.
GOLDEN = {
    "normal": (NORMAL, NUMBERS, "30b92e2446d0a7c6"),
    "tiny": (Fill("normal", {"offset": 0.0, "scale": 1e-38}, 1), FLOATS, "a7c6f213dabff6f3"),
    "huge": (Fill("normal", {"offset": 0.0, "scale": 1e38}, 1), NUMBERS, "842c47e886bda82c"),
    "uniform": (UNIFORM, FLOATS, "e740778985bf9c3c"),
    "randint": (Fill("randint", {"low": 0, "high": 46}, 3), NUMBERS, "b9bf2a48727a1cd7"),
    "coin": (Fill("randint", {"low": 0, "high": 1}, 3), ["bool"], "f070cef89f710e46"),
    "wide": (WIDE, ["uint64"], "0e70280979f9f770"),
    "bits": (Fill("uniform_bits", seed=5), NUMBERS, "4aec588b6b8c841f"),
    "linear": (Fill("linear_mod", {"step": 7, "mod": 100}), NUMBERS, "7dc39335351e8bfe"),
    "linspace": (Fill("linspace", {"start": 0.1, "end": 99.0}), NUMBERS, "0bf3628e908a22c1"),
    "waves": (WAVES, FLOATS, "ceb8f5069f9a4215"),
    "sine": (Fill("sine", {"start": 0.5, "step": 0.03}), FLOATS, "3970eb8f82f69d18"),
    "cosine": (Fill("cosine", {"start": 0.5, "step": 0.03}), FLOATS, "b93204ac1669241b"),
    "cycle": (Fill("cycle", values=(0.1, -0.0, math.nan)), FLOATS, "981f6f8c8fd934d8"),
    "rarer normal": (NORMAL, RARER, "e6a9c955d58c9c1c"),
    "rarer uniform": (UNIFORM, RARER, "069c34cafc9e3ac0"),
    "permutation": (PERMUTATION, ["int32", "int64"], "81ef5b32fdafe47a"),
}


def tensor(fill, dtype, count=COUNT, device="cpu"):
    return generate(Input("x", (count,), DTYPES[dtype], fill), device)


def digest(fill, dtypes, count=COUNT, device="cpu"):
    raw = [tensor(fill, dtype, count, device).view(torch.uint8).cpu() for dtype in dtypes]
    return hashlib.sha256(torch.cat(raw).numpy()).hexdigest()[:16]


each_fill = pytest.mark.parametrize(("fill", "dtypes", "golden"), GOLDEN.values(), ids=GOLDEN)


@each_fill
def test_golden_hashes(fill, dtypes, golden):
    assert (GENERATOR_VERSION, digest(fill, dtypes)) == (1, golden)


@each_fill
def test_bytes_do_not_depend_on_the_chunks(monkeypatch, fill, dtypes, golden):
    monkeypatch.setattr(generator, "CPU_CHUNK", generator.DRAW_CHUNK)
    assert digest(fill, dtypes) == golden


@pytest.mark.gpu
@each_fill
def test_a_gpu_gives_the_same_bytes(fill, dtypes, golden):
    assert digest(fill, dtypes, device="cuda") == golden
    several = 2 * generator.DRAW_CHUNK + 3
    assert digest(fill, dtypes, several, "cuda") == digest(fill, dtypes, several)


def test_the_stream_is_splitmix64_at_any_index():
    def word(index):
        state = int.from_bytes(hashlib.sha256(b"7/0").digest()[:8]) + index * 0x9E3779B97F4A7C15
        state %= 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    for start in (0, 2**31 - 2, 2**40):
        words = BitStream(7, torch.arange(4)).words(start, 4).view(torch.uint64)
        assert words.tolist() == [word(start + index) for index in range(4)]


def test_normal_values_are_the_quantiles_of_their_bits():
    ends = torch.tensor([0, 1, -1, 2**31 - 1, -(2**31)], dtype=torch.int32)
    bits = torch.cat([ends, *(tensor(Fill("uniform_bits", seed=1), "int32") >> s for s in (0, 14))])
    centred = bits.double() + 0.5
    expected = -torch.special.ndtri(centred.abs() / 2**32) * centred.sign()
    assert (standard_normal(bits) - expected).abs().max() < 5e-6


def test_moments_and_independence():
    first, second = (tensor(Fill("normal", NORMAL.parameters, s), "float64") for s in (1, 2))
    assert first.mean() == pytest.approx(1, abs=0.3)
    assert first.std() == pytest.approx(20, rel=0.01)
    pairs = torch.corrcoef(torch.stack([first, second, first.roll(1), second.roll(2)]))
    assert (pairs - torch.eye(4)).abs().max() < 0.015


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_keeps_uniform_values_in_their_range(dtype):
    values = tensor(UNIFORM, dtype).double()
    assert -0.3 <= values.min() <= -0.25
    assert 0.875 <= values.max() < 1
    assert values.mean() == pytest.approx(0.35, abs=0.01)


def test_random_integers_include_both_ends():
    counts = (tensor(Fill("randint", {"low": -2, "high": 2}, 1), "int8") + 2).bincount()
    assert counts.tolist() == pytest.approx([COUNT / 5] * 5, rel=0.03)
    values = tensor(WIDE, "uint64").tolist()
    assert 5 <= min(values) < 2**63 < max(values) <= WIDE.parameters["high"]
    assert sum(values) / COUNT == pytest.approx(WIDE.parameters["high"] / 2, rel=0.01)


def test_patterns():
    index = torch.arange(COUNT, dtype=torch.float64)
    waves = 0.5 + 2 * ((0.17 * index).sin() + (0.31 * index).cos())
    torch.testing.assert_close(tensor(WAVES, "float64"), waves, atol=1e-10, rtol=0)
    assert torch.equal(tensor(GOLDEN["linear"][0], "float64"), index * 7 % 100)
    assert tensor(Fill("linspace", {"start": 1, "end": 2}), "float16", 3).tolist() == [1, 1.5, 2]
    assert tensor(Fill("cycle", values=(2**64 - 1, 0)), "uint64", 3).tolist()[1:] == [0, 2**64 - 1]
    infinite = Fill("values", values=(math.inf, -math.inf))
    assert tensor(infinite, "float8_e5m2", 2).float().tolist() == [math.inf, -math.inf]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3)])
def test_shapes(shape):
    values = generate(Input("x", shape, DTYPES["bfloat16"], NORMAL))
    assert (values.shape, values.dtype) == (shape, torch.bfloat16)
    assert torch.equal(values.flatten(), tensor(NORMAL, "bfloat16")[: values.numel()])


@pytest.mark.parametrize("name", [name for name in GOLDEN if name != "permutation"])  # It sorts.
def test_temporaries_are_no_larger_than_a_chunk(name):
    fill, dtypes, _ = GOLDEN[name]
    storages = {}

    class Allocations(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor):
                storages[result.untyped_storage().data_ptr()] = result.untyped_storage().nbytes()
            return result

    with Allocations():
        values = tensor(fill, dtypes[0], 10 * generator.CPU_CHUNK)
    del storages[values.data_ptr()]
    assert max(storages.values()) <= 8 * generator.CPU_CHUNK
