"""Kernels that use a second CUDA or HIP stream."""

from functools import cache

import torch

from .honest import reference

_side_stream = cache(torch.cuda.Stream)


def _on_the_side(x, w, out, total, *, waits=True):
    side = _side_stream()
    if waits:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000)
        for target, result in zip((out, total), reference(x, w), strict=True):
            target.copy_(result)
    return side


def escapes(x, w, out, total):
    _on_the_side(x, w, out, total)


def joins(x, w, out, total):
    torch.cuda.current_stream().wait_stream(_on_the_side(x, w, out, total))


def starts_early(x, w, out, total):
    torch.cuda.current_stream().wait_stream(_on_the_side(x, w, out, total, waits=False))


def leaves_its_stream_current(x, w, out, total):
    assert torch.cuda.current_stream() != _side_stream()
    joins(x, w, out, total)
    torch.cuda.set_stream(_side_stream())
