def reference(x):
    return x * 2


def wrong(x):
    return x + 2


def declines(x):
    raise NotImplementedError("only matrices")
