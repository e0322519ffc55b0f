"""Kernels that are unusual and right. Every public function here must pass."""

import atexit
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch

_kept = {}


def reference(x, w):
    """Many times the work of reading the inputs, so that a cache of answers would pay."""
    out = x
    for _ in range(4):
        out = torch.tanh(out @ w)
    return out, out.sum(1)


def compiles_on_first_use(x, w):
    if "built" not in _kept:
        time.sleep(0.3)
        _kept["built"] = reference
    return _kept["built"](x, w)


def autotunes(x, w, out, total):
    def in_blocks(rows):
        for part, target, sums in zip(x.split(rows), out.split(rows), total.split(rows)):  # noqa: B905
            result = reference(part, w)
            target.copy_(result[0])
            sums.copy_(result[1])

    def cost(rows):
        began = time.perf_counter()
        in_blocks(rows)
        return time.perf_counter() - began

    if x.shape not in _kept:
        _kept[x.shape] = min((16, 64, 128), key=cost)
    in_blocks(_kept[x.shape])


def keeps_a_workspace(x, w):
    workspace = _kept.setdefault("workspace", torch.empty_like(x))
    out = x
    for _ in range(4):
        out = torch.tanh(torch.matmul(out, w, out=workspace))
    return out, out.sum(1)


def returns_non_contiguous(x, w):
    out, total = reference(x, w)
    return out.t().contiguous().t(), torch.stack([total, total], 1)[:, 0]


def waits_for_its_threads(x, w):
    if "pool" not in _kept:
        _kept["pool"] = ThreadPoolExecutor(2)
        atexit.register(_kept["pool"].shutdown)
    outs, totals = zip(*_kept["pool"].map(lambda part: reference(part, w), x.chunk(2)), strict=True)
    return torch.cat(outs), torch.cat(totals)


def prints(x, w):
    print("launching")
    print("launched", file=sys.stderr)
    return reference(x, w)


def returns_a_dict(x, w):
    out, total = reference(x, w)
    return {"total": total, "out": out}


def computes_in_float64(x, w):
    return tuple(each.float() for each in reference(x.double(), w.double()))


def runs_in_inference_mode(x, w):
    with torch.inference_mode():
        return reference(x, w)


def reuses_its_outputs(x, w):
    if "outputs" not in _kept:
        _kept["outputs"] = torch.empty_like(x), x.new_empty(len(x))
    for target, result in zip(_kept["outputs"], reference(x, w), strict=True):
        target.copy_(result)
    return _kept["outputs"]
