"""The functions of spellings.yaml and bench.json."""

import hashlib
import os
from pathlib import Path

import torch


def reference(x, name, label, scale, flag):
    assert (label, scale, flag) == ("n", 1e-5, False)
    return x.clone()


def witness(x, name):
    """Leave the digest of the first values that it is given, which are the case's own."""
    file = Path(os.environ["SEEN_INPUTS"], str(name))
    if not file.exists():
        raw = x.flatten().view(torch.uint8).numpy().tobytes()
        file.write_text(f"{x.dtype} {list(x.shape)} {hashlib.sha256(raw).hexdigest()[:16]}")
    return x.clone()


def accumulate(total, x):
    total += x
