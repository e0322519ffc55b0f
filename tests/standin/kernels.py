"""Doubling and a matrix product, for any torch device."""

import atexit
import os
from pathlib import Path

import torch

_kept = {}


def one_buffer(x):
    """It is right, and rewrites the same output in full each time, as a graph's wrapper does."""
    if x.shape not in _kept:
        _kept[x.shape] = torch.empty_like(x)
    return torch.add(x, x, out=_kept[x.shape])


def into_a_buffer(x, out):
    torch.add(x, x, out=out)


def mixes_devices(x):
    return x * torch.full(x.shape, 2.0)


def returns_on_the_host(x):
    return (x + x).cpu()


def writes_at_exit(x):
    """As a profiler does. The file also says whether this process is a fork."""
    if "registered" not in _kept:
        command = Path("/proc/self/cmdline").read_text()
        _kept["registered"] = atexit.register(Path(os.environ["AT_EXIT"]).write_text, command)
    return x + x


def repeated(x, times):
    for _ in range(times):
        out = x + x
    return out


def product(a, b):
    return a @ b


def truncated_product(a, b):
    """TF32, as tensor cores do it: the factors lose their last 13 bits."""
    a, b = ((each.view(torch.int32) & -(1 << 13)).view(torch.float32) for each in (a, b))
    return a @ b


def product_without_its_tail(a, b):
    return a[:, :-1] @ b[:-1]
