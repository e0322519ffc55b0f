"""kbench list and kbench new, through the real command."""

import pytest

from kbench.spec.lint import validate_cases
from tests.spec.files import edited, write
from tests.support import kbench, rows


def test_list_shows_each_case_with_its_memory(tmp_path):
    path = write(tmp_path, edited("first", "'[red]a|b'\n    sweep: {n: [1, 10**9]}"))
    *_, small, large = kbench("list", path).stdout.splitlines()
    assert small.split()[:3] == ["[red]a|b[n=1]", "smoke", "fp32[1]"]
    assert large.endswith(" GB")


def test_list_as_json(tmp_path):
    (row,) = rows(kbench("list", write(tmp_path, edited("1e-5", ".inf")), "--set", "n=6", "--json"))
    assert (row["case"], row["attrs"]) == ("first", {"epsilon": "inf"})
    assert row["inputs"] == {"x": {"shape": [6], "dtype": "float32"}}
    assert row["implementations"] == ["reference", "fused"]
    assert row["memory_bytes"] > 48


@pytest.mark.parametrize("command", ["list", "validate"])
def test_a_bad_file_is_exit_2_with_no_traceback(tmp_path, command):
    result = kbench(command, write(tmp_path, edited("seed", "sed")))
    assert result.returncode == 2
    assert "shift.yaml:11: unknown key 'sed'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("command", ["list", "validate"])
def test_no_heavy_library_is_imported(command):
    result = kbench(
        command, "cases/skip_layernorm.yaml", env={"PYTHONPROFILEIMPORTTIME": "1"}, cold=True
    )
    assert result.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"torch", "numpy", "scipy"}


@pytest.mark.parametrize(
    ("op", "source"), [("my-op", "my-op.py"), ("copy", "copy_kernel.py"), ("null", "null.py")]
)
def test_new_writes_a_valid_op(tmp_path, op, source):
    assert kbench("new", op, cwd=tmp_path).returncode == 0
    case = validate_cases([tmp_path / f"{op}.yaml"])[0]
    assert (case.op, case.reference.path.name) == (op, source)


def test_a_new_op_passes_its_check(tmp_path):
    kbench("new", "mine", cwd=tmp_path)
    found = rows(kbench("check", "mine.yaml", "--preset", "smoke", "--json", cwd=tmp_path))
    statuses = {row["implementation"]: row["status"] for row in found}
    assert statuses == {"reference": "checked", "fused": "checked"}


@pytest.mark.parametrize("op", ["mine", "../up"])
def test_new_writes_nothing_where_it_cannot_write_all(tmp_path, op):
    (tmp_path / "mine.py").write_text("precious")
    assert kbench("new", op, cwd=tmp_path).returncode == 2
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("mine.py", "precious")]
