"""The memory that checking a language model's cross-entropy takes, beside its logits' own."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import KBENCH, cost_of
from benchmarks.figures import Figure, show

_VOCABULARY = 128_256
_CASES = f"""
reference: torch.nn.functional:cross_entropy
cases:
  - name: logits
    vars: {{tokens: 8, mode: forward}}
    pass: mode
    grad: [input]
    inputs:
      input: {{shape: [tokens, {_VOCABULARY}], dtype: bfloat16, dist: normal, scale: 2}}
      target: {{shape: [tokens], dtype: int64, dist: randint, max: {_VOCABULARY - 1}}}
"""


def _figures(file: Path, tokens: int, passes: list[str]) -> Iterator[Figure]:
    nbytes = 2 * tokens * _VOCABULARY
    for mode in passes:
        command = (
            *KBENCH,
            "check",
            file,
            "--backend",
            "cpu",
            "--timeout",
            "1200",
            "--set",
            f"mode={mode}",
        )
        small, large = cost_of(*command), cost_of(*command, "--set", f"tokens={tokens}")
        used = large.largest_process_bytes - small.largest_process_bytes
        what = f"{mode} pass on {nbytes / 1e9:.1f} GB of logits"
        yield Figure(f"{what}: peak memory", used / nbytes, "×")
        yield Figure(f"{what}: time", large.seconds, " s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=4096, help="16,384 make 4.2 GB of logits")
    parser.add_argument("--passes", nargs="+", default=["forward", "full"])
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "cross_entropy.yaml")).write_text(_CASES)
        show(_figures(file, asked.tokens, asked.passes))


if __name__ == "__main__":
    main()
