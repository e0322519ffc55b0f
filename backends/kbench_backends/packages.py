"""Versions of the libraries that can change a kernel's time."""

from importlib.metadata import PackageNotFoundError, version

CUPY = ("cupy", "cupy-cuda12x", "cupy-cuda13x", "cupy-rocm-7-0")
TRITON = ("triton", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm")


def versions(**libraries: tuple[str, ...]) -> dict[str, str]:
    """Find each library's version among the distributions that it may come in, importing none."""
    found = {}
    for library, distributions in libraries.items():
        for distribution in distributions:
            try:
                found[library] = version(distribution)
                break
            except PackageNotFoundError:
                continue
    return found
