"""What a tensor file says of its contents, as far as that can be read without torch."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from kbench.model.dtypes import DType, find_dtype
from kbench.text import at_most

SUFFIXES = (".safetensors", ".npy", ".pt", ".pth")
_KEYS_SHOWN = 12
_SAFETENSORS_NAMES = {
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
}


class UnreadableFile(Exception):
    """The message names the file, and says what is wrong with it."""


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: DType

    @classmethod
    def of(cls, path: Path, shape: Collection[int], dtype: str) -> "Header":
        if (known := find_dtype(dtype)) is None:
            raise UnreadableFile(f"{path.name} holds {dtype}, which kbench has no dtype for")
        return cls(tuple(shape), known)

    def misfit(self, path: Path, shape: tuple[int, ...] | None, dtype: DType | None) -> str:
        """How it contradicts a case, if it does. One float type is converted to another."""
        if shape not in (None, self.shape):
            return f"{path.name} holds the shape {list(self.shape)}, not {list(shape or ())}"
        if dtype and dtype != self.dtype and not dtype.kind == self.dtype.kind == "float":
            return f"{path.name} holds {self.dtype.name}, not {dtype.name}"
        return ""


def read_header(path: Path, key: str | None) -> Header | None:
    """None for a file of torch's own. Only the header is read, but a short file is noticed."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            from numpy.lib.format import open_memmap

            choose_key(path, (), key)
            array = open_memmap(path, "r")
            return Header.of(path, array.shape, array.dtype.name)
        if path.suffix.lower() == ".safetensors":
            from safetensors import safe_open

            with safe_open(path, "numpy") as file:
                part = file.get_slice(choose_key(path, file.keys(), key) or "")
                shape, dtype = part.get_shape(), part.get_dtype()
            if dtype == "F4":  # The format counts values, and torch counts pairs.
                shape[-1] //= 2
            return Header.of(path, shape, _SAFETENSORS_NAMES.get(dtype, dtype))
    return None


def choose_key(path: Path, keys: Collection[str], key: str | None) -> str | None:
    """The key to read. A file with a single tensor needs none."""
    if key in keys or (key is None and len(keys) < 2):
        return key or next(iter(keys), None)
    if not keys:
        raise UnreadableFile(f"{path.name} holds no named tensors; remove `key`")
    problem = f"has no tensor {key!r}" if key else "holds several tensors, so give a `key`"
    listed = ", ".join(at_most(sorted(keys), _KEYS_SHOWN))
    raise UnreadableFile(f"{path.name} {problem}; it has: {listed}")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and they become one."""
    try:
        yield
    except (UnreadableFile, MemoryError, ImportError):
        raise
    except Exception as error:
        why = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise UnreadableFile(
            f"cannot read {path.name}: it is cut short, or is not a {path.suffix} file of plain "
            f"tensors ({why})"
        ) from None
