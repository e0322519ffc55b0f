"""`kbench check` on Triton kernels with no GPU, as a user runs it."""

from pathlib import Path

from tests.support import kbench, rows

HERE = Path(__file__).parent


def check(folder):
    result = kbench("check", "c.yaml", "--backend", "cpu", "--json", cwd=HERE / folder)
    found = [row for row in rows(result) if row["implementation"] != "reference"]
    return result.returncode, [row["status"] for row in found], [row["reason"] for row in found]


def test_a_wrong_bfloat16_kernel_is_not_excused():
    code, statuses, reasons = check("first_block_only")
    assert (code, statuses) == (1, ["checked", "incorrect_numerical"])
    assert "872 of 1,000" in reasons[1]


def test_an_autotuner_that_forgets_to_reset_is_refused():
    code, statuses, reasons = check("missing_reset")
    assert (code, statuses) == (1, ["incorrect_numerical", "checked"])
    assert "reset_to_zero" in reasons[0]
