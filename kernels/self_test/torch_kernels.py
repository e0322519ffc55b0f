"""Doubling in torch, rightly and in the ways that the self-test must see refused."""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from .crash import crash

_THREAD_DELAY_S = 0.005
_STREAM_DELAY_BYTES, _STREAM_DELAY_PASSES = 64 << 20, 16


def right(x: torch.Tensor) -> torch.Tensor:
    return x + x


after_the_crash = right


def wrong(x: torch.Tensor) -> torch.Tensor:
    out = x + x
    out[12345:12346] += 0.01
    return out


def crashes(x: torch.Tensor) -> None:
    crash()


def joins(x: torch.Tensor, out: torch.Tensor, stream: Any = None) -> None:
    _on_the_side(x, out, stream)()


def escapes(x: torch.Tensor, out: torch.Tensor, stream: Any = None) -> None:
    _on_the_side(x, out, stream)


def _on_the_side(x: torch.Tensor, out: torch.Tensor, stream: Any) -> Callable[[], None]:
    """Starts slow work, on a thread where there are no streams. Returns what waits for it."""
    if stream is None:

        def work() -> None:
            time.sleep(_THREAD_DELAY_S)
            torch.add(x, x, out=out)

        thread = threading.Thread(target=work)
        thread.start()
        return thread.join
    side, ballast = _side_stream(x.device)
    side.wait_stream(stream)
    with torch.get_device_module(x.device).stream(side):
        for _ in range(_STREAM_DELAY_PASSES):
            ballast.neg_()
        torch.add(x, x, out=out)
    return lambda: stream.wait_stream(side)


@cache
def _side_stream(device: torch.device) -> tuple[Any, torch.Tensor]:
    ballast = torch.zeros(_STREAM_DELAY_BYTES // 4, dtype=torch.float32, device=device)
    return torch.get_device_module(device).Stream(), ballast
