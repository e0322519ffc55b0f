def total(x):
    return x.sum(0, keepdim=True)
