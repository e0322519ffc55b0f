"""The global random generators: seeding them for a while, and putting them back."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch


@contextlib.contextmanager
def keeping_random_state(device: str = "cpu") -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    kind = torch.device(device).type
    has_own = kind != "cpu" and hasattr(torch.get_device_module(kind), "get_rng_state")
    try:
        with torch.random.fork_rng(
            [device] if has_own else [], device_type=kind if has_own else "cpu"
        ):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A device's generator is seeded too, and stays so."""
    with keeping_random_state():
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        yield
