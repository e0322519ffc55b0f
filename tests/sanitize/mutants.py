"""Copies of the shipped tile reverse, each with one fault that gives no wrong answer by itself."""

import shutil
from typing import NamedTuple

from tests.support import ROOT


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    blamed: str  # A report must name the line that has these words.

    def place(self):
        lines = (ROOT / "kernels/tile_reverse" / self.file).read_text().splitlines()
        return next(f"{self.file}:{n}" for n, line in enumerate(lines, 1) if self.blamed in line)


_STAGE = "stage.words[slot] ="
OPENCL = {
    "no_barrier": Mutant("gpu.cl", "barrier(CLK_LOCAL_MEM_FENCE);", "", _STAGE),
    "overread": Mutant("cpu.cl", "i + WORD <= count;", "i < count;", "LOAD(from + i)"),
}
CUDA = {
    "no_barrier": Mutant("tile_reverse.cu", "__syncthreads();", "", _STAGE),
    "overread": Mutant("tile_reverse.cu", "? mirror : 0", "? mirror : size", "? mirror"),
}
# The last word of these tiles lies partly beyond x, and so does a GPU's last chunk.
_CASES = """
op: tile_reverse
exact: true
reference: {root}/kernels/tile_reverse/reference.py:reference
candidates: {{{candidates}}}
cases:
  - name: threes
    vars: {{n: 999}}
    attrs: {{tile: 3}}
    inputs: {{x: {{shape: [n], dtype: int32, dist: uniformBits}}}}
    outputs: {{out: {{shape: [n], dtype: int32}}}}
"""


def write_mutants(folder, mutants, launcher):
    """A case file whose candidates are the mutants, and the `shipped` kernel."""
    candidates = [f"shipped: {ROOT}/kernels/tile_reverse/{launcher}"]
    for name, mutant in mutants.items():
        for part in ("common", "tile_reverse"):
            shutil.copytree(ROOT / "kernels" / part, folder / name / part)
        file = folder / name / "tile_reverse" / mutant.file
        assert file.read_text().count(mutant.old) == 1
        file.write_text(file.read_text().replace(mutant.old, mutant.new))
        candidates.append(f"{name}: {name}/tile_reverse/{launcher}")
    (folder / "mutants.yaml").write_text(_CASES.format(root=ROOT, candidates=", ".join(candidates)))
    return folder / "mutants.yaml"
