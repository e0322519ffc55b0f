"""A case file, and kernels whose times differ by far more than any machine's noise."""

CASES = """
    reference: reference.py:reference
    candidates:
    {candidates}
    cases:
      - name: vec
        vars: {{n: 64}}
        inputs: {{x: {{shape: [n], dtype: float32, dist: normal, seed: 1}}}}
        outputs: {{out: {{shape: [n], dtype: float32}}}}
"""
REFERENCE = "def reference(x):\n    return x * 2\n"
# Hot spares the eviction, and the wide threshold lets equal code settle at the first look.
QUICKLY = ("--backend", "cpu", "--protocol", "hot", "--threshold", "150")


def case_file(**candidates):
    lines = "\n    ".join(f"  {name}: {source}" for name, source in candidates.items())
    return CASES.format(candidates=lines)


def kernel(seconds=0, result="x * 2", top=""):
    return f"import time\n{top}\ndef run(x):\n    time.sleep({seconds})\n    return {result}\n"


def telling(value, top=""):
    """A kernel that gives a value as its reason to skip, which spares the checks and the timing."""
    return f"{top}\ndef run(x):\n    raise NotImplementedError({value})\n"
