"""What import-linter cannot see: what a process really loads, and which names the harness uses."""

import re
import subprocess
import sys
from functools import partial

from tests.support import ROOT
from tests.toy import write_op

EVERY_COMMAND_THEN_A_RUN = """
import sys
from kbench.cli import main

for name in main.list_commands(None):
    main.get_command(None, name)
assert main(["report", "{run}", "--out", "page.html"], standalone_mode=False) is None
try:
    main(["run", "double.yaml", "--impl", "reference"])
except SystemExit as exit:
    assert exit.code == 0
print("loaded", sorted({{"torch", "kbench.engine", "kbench_backends"}} & sys.modules.keys()))
"""


def test_the_parent_process_never_loads_torch_or_a_backend(tmp_path):
    write_op(tmp_path)
    script = EVERY_COMMAND_THEN_A_RUN.format(run=ROOT / "tests/records/format2")
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("loaded []\n"), done.stdout + done.stderr


def test_nothing_in_the_harness_names_torch_cuda():
    sources = (ROOT / "harness").rglob("*.py")
    naming = partial(re.search, r"torch\.cuda|from torch import .*\bcuda\b")
    assert [path.name for path in sources if naming(path.read_text())] == []
