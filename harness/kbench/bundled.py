"""Where the shipped case files and kernels are."""

from pathlib import Path


def cases_folder() -> Path:
    """The wheel's copy, or the checkout's own folder in an editable install."""
    package = Path(__file__).resolve().parent
    packaged = package / "_data" / "cases"
    return packaged if packaged.is_dir() else package.parents[1] / "cases"


def self_test_folder() -> Path:
    return cases_folder().parent / "kernels" / "self_test"
