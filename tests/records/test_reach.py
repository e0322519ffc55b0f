import shutil

import pytest

from kbench.store.archive import FolderArchive
from kbench.store.reach import reached_code
from tests.records.samples import make_case, store

SOURCE = """
import triton
BLOCK = 64
SCALE = 2
def helper(x): return x * SCALE
def reference(x): return helper(x)  # a comment
@triton.jit
def kernel(x): return x + 1
def fast(x): return kernel[BLOCK](x)
@library.register
def registered(x): return x + 5
if __name__ == "__main__":
    fast(7)
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("a comment", "another", []),
        ("fast(7)", "fast(8)", []),
        ("x + 1", "x + 2", ["fast"]),
        ("= 64", "= 32", ["fast"]),
        ("SCALE = 2", "SCALE = 3", ["reference"]),
        ("x + 5", "x + 6", ["reference", "fast"]),
        ("import triton", "import triton, torch", ["reference", "fast"]),
    ],
)
def test_an_edit_changes_the_functions_that_reach_it(old, new, changed):
    sources = SOURCE.encode(), SOURCE.replace(old, new).encode()
    names = "reference", "fast"
    assert [n for n in names if len({reached_code(each, n) for each in sources}) > 1] == changed


def test_a_lookup_by_name_reaches_everything():
    source = b"def a(): return 1\ndef run(name): return globals()[name]()\n"
    assert reached_code(source, "run") != reached_code(source.replace(b"1", b"2"), "run")


def test_a_reference_stays_a_control_when_its_file_is_edited(tmp_path):
    runs = []
    for name, source in (("a", SOURCE), ("b", SOURCE.replace("x + 1", "x + 2"))):
        (tmp_path / "kernel.py").write_text(source)
        runs.append(store(tmp_path / name, [make_case(tmp_path)]).results)

    def unchanged():
        archive = FolderArchive()
        return [archive.code(old) == archive.code(new) for old, new in zip(*runs, strict=True)]

    assert unchanged() == [True, False]
    shutil.rmtree(tmp_path / "b/objects")
    assert unchanged() == [False, False]
    assert FolderArchive().samples_ns(runs[1][0]) == ()
