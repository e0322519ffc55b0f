"""Judging on the CPU takes thousands of small steps, and none may wait for a second thread."""

import subprocess
import sys

SCRIPT = """
import os, torch
from kbench.engine.check.bands import Bands, Histogram, chunks, magnitudes

def threads():
    return len(os.listdir("/proc/self/task"))

torch.set_num_threads(2)
values, before = torch.randn(1 << 19), threads()
bands = Bands(values)
histogram = Histogram(bands)
for (part,) in chunks(values):
    histogram.add(bands.keys_of(magnitudes(part)), part)
in_chunks = threads() - before
values.add(values)
print(in_chunks, threads() - before)
"""


def test_chunks_start_no_thread_where_the_whole_tensor_does():
    """Beside one busy process, each step of two threads waited a time slice for a core."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["0", "1"]
