"""Moves the compilers' caches out of a home folder that cannot be written, as in a container."""

import os

from kbench.installation import is_writable, spare_cache_folder, user_cache_folder


def redirect_caches() -> None:
    """Call this before the compilers are imported. A folder that the user chose is left alone."""
    # Moving XDG_CACHE_HOME instead would hide what a kernel only reads there, such as weights.
    shared, triton_home = user_cache_folder(), os.environ.get("TRITON_HOME") or "~"
    for variable, name, usual in (
        ("POCL_CACHE_DIR", "pocl", shared / "pocl"),
        ("TORCH_EXTENSIONS_DIR", "torch_extensions", shared / "torch_extensions"),
        ("TRITON_CACHE_DIR", "triton", f"{triton_home}/.triton/cache"),
        ("CUPY_CACHE_DIR", "cupy", "~/.cupy/kernel_cache"),
    ):
        if variable in os.environ or is_writable(usual):
            continue
        if spare := spare_cache_folder():
            os.environ[variable] = str(spare / name)
    if not is_writable(shared / "pytools"):  # PyOpenCL has no setting for the folder.
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
