"""How a kernel function is called, and what it is held to."""

import pytest

from tests.support import kbench, rows
from tests.toy import by_name, write_op


def check(file, *options):
    return by_name(rows(kbench("check", file, "--json", *options)))


def test_parameters_are_bound_by_name(tmp_path):
    source = """
    def into_a_buffer(out, x):
        assert out.isnan().all() or (out.view(torch.uint8) == 0x7F).all()
        torch.mul(x, 2, out=out)

    def by_dict(x, outputs, dtypes, factor=2):
        assert outputs == ("out",) and dtypes == {"x": "float32", "out": "float32"}
        return {"out": x * factor}

    def tuned(x, BLOCK):
        return x * (BLOCK // 32)

    def unfilled(x, alpha):
        return x * alpha

    def declines(x):
        raise NotImplementedError("only matrices")

    def torch_declines(x):
        return x.to(torch.uint32) << 1
    """
    names = ["into_a_buffer", "by_dict", "tuned", "unfilled", "declines", "torch_declines"]
    found = check(write_op(tmp_path, source, names, top="tunables: {BLOCK: 64}"))
    assert [found[name]["status"] for name in names[:3]] == ["checked"] * 3
    assert all(word in found["unfilled"]["reason"] for word in ("alpha", "x", "BLOCK"))
    assert (found["declines"]["status"], found["declines"]["reason"]) == (
        "skipped",
        "only matrices",
    )
    assert found["torch_declines"]["status"] == "runtime_error"


def test_an_attr_that_the_reference_ignores_is_an_error(tmp_path):
    found = check(write_op(tmp_path, case="attrs: {alpha: 3}"))
    assert found["reference"]["status"] == "invalid_reference"
    assert "alpha" in found["reference"]["reason"]


@pytest.mark.parametrize(
    ("case", "status"),
    [("", "incorrect_numerical"), ("tolerance: {atol: 0.01, rtol: 0}", "checked")],
)
def test_a_tolerance_replaces_the_default_rule(case, status, tmp_path):
    file = write_op(tmp_path, "def near(x):\n    return x * 2 + 0.005\n", ["near"], case=case)
    assert check(file)["near"]["status"] == status


@pytest.mark.parametrize(("protocol", "status"), [("cold", "passed"), ("batch", "skipped")])
def test_a_mutated_input_is_checked_and_restored(protocol, status, tmp_path):
    source = """
    def reference(x):
        return x.mul_(2) + 1

    def good(x):
        return x.add_(x) + 1

    def forgets(x):
        return x * 2 + 1
    """
    file = write_op(tmp_path, source, ["good", "forgets"], case="mutates: [x]")
    result = kbench("run", file, "--protocol", protocol, "--json", "--out", tmp_path / "run")
    found = by_name(rows(result))
    assert found["good"]["status"] == status
    assert found["forgets"]["status"] == ("incorrect_numerical" if protocol == "cold" else status)


@pytest.mark.parametrize(("repeats", "attrs"), [([2, -1, 1], {}), ([2, 0, 1], {"output_size": 4})])
def test_bad_repeats_stop_at_the_reference(repeats, attrs, tmp_path):
    (tmp_path / "bad.yaml").write_text(
        "op: repeat_interleave\ncases:\n"
        f"  - {{name: bad, vars: {{count: 3, width: 2, total: 4}}, attrs: {attrs},\n"
        f"     inputs: {{repeats: {{data: {repeats}}}}}}}\n"
    )
    assert {row["status"] for row in check(tmp_path / "bad.yaml").values()} == {"invalid_reference"}


@pytest.mark.parametrize("switch", ["cudnn", "cuda.matmul"])
def test_a_kernels_tf32_switch_does_not_reach_the_reference(switch, tmp_path):
    source = f"""
    def reference(x):
        assert torch.backends.cuda.matmul.fp32_precision != "tf32"
        return x * 2

    def switches(x):
        torch.backends.{switch}.fp32_precision = "tf32"
        return x * 2
    """
    found = rows(kbench("check", write_op(tmp_path, source, ["switches"], sizes=[8, 9]), "--json"))
    assert [row["status"] for row in found] == 4 * ["checked"]
