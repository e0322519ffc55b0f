"""Reading a tensor from a file. No format here can run code by being loaded."""

from collections.abc import Mapping

import numpy as np
import torch

from kbench.model.case import TensorFile
from kbench.model.tensor_files import UnreadableFile, choose_key, reading


def read_tensor(file: TensorFile) -> torch.Tensor:
    """The tensor is on the host. Raises `UnreadableFile`."""
    path = file.path
    with reading(path):
        if path.suffix.lower() == ".npy":
            array = np.load(path, allow_pickle=False)
            return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
        if path.suffix.lower() == ".safetensors":
            from safetensors import safe_open

            with safe_open(path, "pt") as opened:
                found: torch.Tensor = opened.get_tensor(choose_key(path, opened.keys(), file.key))
                return found
        tensors = _by_key(torch.load(path, "cpu", weights_only=True))
    if not tensors:
        raise UnreadableFile(f"{path.name} holds no tensor")
    return tensors[choose_key(path, tensors.keys() - {""}, file.key) or ""]


def _by_key(contents: object, key: str = "") -> dict[str, torch.Tensor]:
    """Keys within a checkpoint's nested dicts and lists are joined by dots."""
    if isinstance(contents, torch.Tensor):
        return {key: contents}
    if isinstance(contents, list | tuple):
        contents = dict(enumerate(contents))
    items = contents.items() if isinstance(contents, Mapping) else ()
    inner = (_by_key(item, f"{key}.{name}" if key else str(name)) for name, item in items)
    return {name: tensor for found in inner for name, tensor in found.items()}
