"""Small case files for the loader's tests."""

import pytest

from kbench.errors import InputError
from kbench.model.options import Selection
from kbench.spec.load import load_cases

KERNELS = """\
def reference(x, epsilon=0.0):
    return x + epsilon


def fused(x, epsilon=0.0):
    return x + epsilon
"""

# Tests name these lines by number.
CLEAN = """\
op: shift
reference: shift.py:reference
candidates:
  fused: shift.py:fused
cases:
  - name: first
    preset: smoke
    vars: {n: 4096, dtype: float32}
    attrs: {epsilon: 1e-5}
    inputs:
      x: {shape: [n], dtype: dtype, dist: normal, seed: 1}
    outputs:
      out: {shape: [n], dtype: dtype}
"""
CASE = CLEAN.partition("cases:\n")[2]


def edited(old, new, text=CLEAN):
    assert old in text
    return text.replace(old, new, 1)


def write(folder, content=CLEAN, name="shift.yaml"):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "shift.py").exists():
        (folder / "shift.py").write_text(KERNELS)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def load(folder, content=CLEAN, name="shift.yaml", **selection):
    return load_cases([write(folder, content, name)], Selection(**selection))


def refusal(folder, content=CLEAN, name="shift.yaml", **selection):
    """The error's text, with the folder left out of its paths."""
    with pytest.raises(InputError) as caught:
        load(folder, content, name, **selection)
    return str(caught.value).replace(f"{folder}/", "")
