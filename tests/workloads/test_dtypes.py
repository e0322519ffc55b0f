"""Complex numbers, AMD's 8-bit floats, and the coded floats of microscaling."""

import pytest
import torch

from kbench.engine.inputs.generate import generate
from kbench.spec.load import load_cases
from tests.workloads.op import check, refusal, run, verdicts, write


def values(folder, keys):
    file = write(folder, "def reference(x): return x", case=f"inputs: {{x: {{{keys}}}}}")
    return generate(load_cases([file])[0].inputs[0])


def test_coded_floats_take_the_nearest_code(tmp_path):
    pairs = values(
        tmp_path, "shape: [4], dtype: float4_e2m1fn_x2, data: [0.5, -6, 2.5, 3.5, 1.4, 0, 5.1, -1]"
    )
    assert pairs.view(torch.uint8).tolist() == [0xF1, 0x64, 0x03, 0xA7]
    scales = values(tmp_path, "shape: [4], dtype: float8_e8m0fnu, data: [1, 0.25, 5, 7]")
    assert scales.float().tolist() == [1, 0.25, 4, 8]


@pytest.mark.parametrize("dtype", ["float8_e4m3fnuz", "float8_e5m2fnuz"])
def test_amds_floats_hold_no_infinity(tmp_path, dtype):
    drawn = values(tmp_path, f"shape: [4000], dtype: {dtype}, dist: normal, scale: 1e6").float()
    assert drawn.abs().max() == torch.finfo(getattr(torch, dtype)).max
    assert values(tmp_path, f"shape: [1], dtype: {dtype}, data: [.nan]").float().isnan().all()
    case = f"inputs: {{x: {{shape: [1], dtype: {dtype}, data: [.inf]}}}}"
    assert "does not fit" in refusal(write(tmp_path, "", case=case))


def test_only_random_complex_numbers_have_an_imaginary_part(tmp_path):
    assert values(tmp_path, "shape: [2], dtype: complex128, data: [1, 2]").tolist() == [1, 2]
    drawn = values(tmp_path, "shape: [4000], dtype: complex64, dist: normal")
    assert [round(float(part.std()), 1) for part in (drawn.real, drawn.imag)] == [1, 1]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_outputs_and_gradients_are_judged_in_both_parts(tmp_path, dtype):
    source = """
    def reference(x):
        return torch.fft.fft(x)

    def by_matrix(x):
        n = torch.arange(x.shape[1], dtype=torch.float64)
        return x @ torch.exp(-2j * torch.pi * (n[:, None] * n % len(n)) / len(n)).to(x.dtype)

    def conjugated(x):
        return reference(x).conj().resolve_conj()

    def slightly_turned(x):
        return reference(x) * (1 + 1e-3j)
    """
    case = f"pass: full\ngrad: [x]\ninputs: {{x: {{shape: [8, 32], dtype: {dtype}, dist: normal}}}}"
    found = run(write(tmp_path, source, ["by_matrix", "conjugated", "slightly_turned"], case))
    assert list(verdicts(found).values()) == ["passed", *2 * ["incorrect_numerical"]]
    assert "narrow_oracle" not in found["by_matrix"]["warnings"]


def test_a_microscaled_product(tmp_path):
    source = """
    TABLE = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])

    def product(a, b, scale, shifts):
        pairs = b.view(torch.uint8)
        codes = torch.stack([(pairs >> shift) & 15 for shift in shifts], -1).flatten(1)
        weights = torch.cat([TABLE, -TABLE])[codes.long()] * scale.float()
        return a.float() @ weights.T, b.clone()

    def reference(a, b, scale):
        return product(a, b, scale, (0, 4))

    def nibbles_swapped(a, b, scale):
        return product(a, b, scale, (4, 0))

    def other_codes(a, b, scale):
        return reference(a, b, scale)[0], (b.view(torch.uint8) ^ 1).view(b.dtype)
    """
    case = """
    inputs:
      a: {shape: [8, 32], dtype: float8_e4m3fnuz, dist: normal}
      b: {shape: [16, 16], dtype: float4_e2m1fn_x2, dist: normal, scale: 2}
      scale: {shape: [16, 1], dtype: float8_e8m0fnu, min: 0.1, max: 4}
    """
    names = ["same: k.py:reference", "nibbles_swapped", "other_codes"]
    found = check(write(tmp_path, source, names, case))
    assert list(verdicts(found).values()) == ["checked", *2 * ["incorrect_numerical"]]
    assert found["same"]["warnings"] == []
