"""A linear layer whose weights are laid out anew, once, for the product that uses them."""


def reference(x, weight):
    return x @ weight.T


def pack(weight):
    return {"packed": weight.T.contiguous()}


def with_packed(x, packed):
    return x @ packed
