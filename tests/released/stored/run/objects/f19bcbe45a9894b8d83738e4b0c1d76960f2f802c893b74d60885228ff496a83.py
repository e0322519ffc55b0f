import torch


def reference(x, factor):
    return x * factor


def in_blocks(x, factor, out, block, outputs, dtypes):
    assert outputs == ("out",) and dtypes["x"] == "float32"
    for part, target in zip(x.split(block), out.split(block), strict=True):
        torch.mul(part, factor, out=target)


def wrong(x, factor):
    return {"out": x + factor}


def declines(x):
    raise NotImplementedError("only matrices")
