def reference(p, g):
    return p - 1e-3 * g


def no_update(p, g):
    return p.clone()


def wrong_sign(p, g):
    return p + 1e-3 * g
