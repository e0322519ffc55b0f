import time


def hangs(x):
    time.sleep(60)
