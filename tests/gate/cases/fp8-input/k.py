def reference(q):
    return q.float() * 0.5


def ten_percent_off(q):
    return q.float() * 0.55
