"""Eager torch."""

from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbench.engine.language import Language
from kbench.plugins import Device


class TorchLanguage(Language):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        if "torch" not in device.languages:
            self.untimed_because = "this backend does not time torch, so there are no speedups"

    def record_labels(self, labels: dict[str, str]) -> AbstractContextManager[object]:
        return _AttentionBackendRecorder(labels)


class _AttentionBackendRecorder(TorchFunctionMode):
    """Notes which of its attention kernels torch picks."""

    def __init__(self, labels: dict[str, str]) -> None:
        self._labels = labels

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch._C._nn.scaled_dot_product_attention:
            with suppress(RuntimeError):  # On empty tensors, attention succeeds with no backend.
                choice = torch._fused_sdp_choice(*args, **(kwargs or {}))
                self._labels["sdpa_backend"] = torch._C._SDPBackend(choice).name.lower()
        return result
