"""Small ops that are hard to judge, through the real commands."""

import json
import shutil
from pathlib import Path

import pytest

from tests.compare.repository import Repo
from tests.support import kbench, rows
from tests.toy import write_op

CASES = Path(__file__).with_name("cases")
WRONG, RIGHT, INVALID = "incorrect_numerical", "checked", "invalid_reference"
VERDICTS = {
    "finfo-min": {"all_zeros": WRONG},
    "softmax-tail": {"top64_only": WRONG},
    "exp-of-negatives": {"zero_for_negative": WRONG},
    "mixed-precision": {"no_update": WRONG, "wrong_sign": WRONG},
    "fp8-input": {"ten_percent_off": WRONG},
    "router": {"fused_f32": RIGHT, "wrong_ignores_bias": WRONG, "wrong_constant": WRONG},
    "layernorm-identity": {"identity": WRONG},
    "rounding-is-the-op": {"identity": WRONG},
    "dropout": {"reference": INVALID, "wrong_identity": INVALID, "wrong_zeros": INVALID},
    "dropout-mended": {"right": RIGHT, "wrong_identity": WRONG, "wrong_zeros": WRONG},
    "module-oracle": {"exact": RIGHT},
    "top-k-ties-mended": {"stable_sort": RIGHT, "first_eight": WRONG},
    "tf32": {"tf32": WRONG},
    "tf32-mended": {"tf32": RIGHT},
    "stateless-accused": {"ignores_target": WRONG},
    "dot-grad": {},
}
CLOSE = "def close(x, out):\n    return (out - 2 * x).abs().max() < 0.1\n"


def test_each_kernel_gets_its_verdict_and_its_cause():
    found = rows(kbench("check", *CASES.glob("*/*.yaml"), "--json"))
    statuses = {(r["op"], r["implementation"], r["status"]) for r in found if r["op"] in VERDICTS}
    assert statuses == {
        (op, name, status)
        for op, verdicts in VERDICTS.items()
        for name, status in {"reference": RIGHT, **verdicts}.items()
    }
    assert not any(row["warnings"] for row in found)
    reasons = {row["op"]: row["reason"] for row in found if row["reason"]}
    assert all(word in reasons["top-k-ties"] for word in ("ties", "`check`"))
    assert all(word in reasons["tf32"] for word in ("TF32", "`precision: tf32`"))
    assert all(word in reasons["dropout"] for word in ("random", "`check`"))
    assert "about half must be kept" in reasons["dropout-mended"]


def test_rms_norm_does_not_pass_for_the_shipped_layer_norm():
    chosen = "--candidate", CASES / "rmsnorm-as-layernorm/k.py:no_mean", "--impl", "no_mean"
    found = rows(kbench("check", "skip_layernorm", "--case", "decode-bf16", *chosen, "--json"))
    assert [row["status"] for row in found] == [RIGHT, WRONG]


def test_timed_rows_are_judged_alike_and_their_records_say_by_what(tmp_path):
    files = [
        CASES / name for name in ("dropout/mended.yaml", "tf32/mended.yaml", "dot-grad/c.yaml")
    ]
    done = kbench("run", *files, "--protocol", "batch", "--out", tmp_path / "run", "--json")
    assert [row["status"] for row in rows(done)] == 2 * ["passed"] + 2 * [WRONG] + 3 * ["passed"]
    records = [json.loads(path.read_text())["run"] for path in tmp_path.glob("run/records/*")]
    labels = [record["metadata"]["labels"] for record in records]
    assert {(each["op"], each["rule"], each.get("precision")) for each in labels} == {
        ("dropout-mended", "check k.py:valid", None),
        ("tf32-mended", "bands-1", "tf32"),
        ("dot-grad", "bands-1", None),
    }
    comparators = {r["spec"].get("correctness", {}).get("comparator") for r in records} - {None}
    assert comparators == {"check_valid", "oracle_allowance_in_tf32", "oracle_allowance"}
    assert kbench("validate", tmp_path / "run").returncode == 0


def test_a_run_is_not_resumed_under_another_check(tmp_path):
    (tmp_path / "judge.py").write_text(CLOSE)
    command = "run", write_op(tmp_path, top="check: judge.py:close"), "--out", tmp_path / "run"
    assert kbench(*command).returncode == 0
    (tmp_path / "judge.py").write_text(CLOSE.replace("0.1", "0.2"))
    assert "the check of double: n4096" in kbench(*command, "--resume").stderr


def test_a_comparison_judges_both_sides_by_the_check(tmp_path):
    repo = Repo(tmp_path / "repo")
    shutil.copytree(CASES / "dropout", repo.root, dirs_exist_ok=True)
    base, source = repo.commit(), repo.root / "k.py"
    source.write_text(source.read_text().replace("< 0.5)", "< 0.9)"))
    options = "--impl", "right", "--threshold", "500", "--json"
    found = rows(kbench("compare", base, ".", "mended.yaml", *options, cwd=repo.root))
    assert [row["verdict"] for row in found if row["implementation"] == "right"] == ["broken"]


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("precision: tf23", "did you mean 'tf32'"),
        ("precision: int8", "unknown precision 'int8'"),
        ("check: double.py", "as FILE:FUNCTION"),
        ("check: double.py:clos", "did you mean 'close'"),
        ("check: double.py:close@triton", "must be a torch function"),
        ("check: double.py:good", "takes no output"),
    ],
)
def test_a_mistake_in_check_or_precision_is_explained(top, message, tmp_path):
    done = kbench("validate", write_op(tmp_path, CLOSE, top=top))
    assert done.returncode == 2
    assert message in done.stderr
