"""Compile reports as JSON, and as a folder with their listings and binaries."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.model.compiling import CompileRow
from kbench.model.outcome import KernelReport
from kbench.store.codec import encode
from kbench.store.files import explained, probe, write_atomic
from kbench.store.naming import slug

_FORMAT_VERSION = 1
_SUFFIXES = {"sm": ("sass", "cubin"), "gf": ("s", "hsaco")}


def reports_json(rows: Sequence[CompileRow], with_paths: bool) -> dict[str, Any]:
    """Return the reports, without figures that are unknown. Paths are relative to the folder."""
    results = [
        {**vars(row), "kernels": [_entry(kernel, with_paths) for kernel in row.kernels]}
        for row in rows
    ]
    return {"formatVersion": _FORMAT_VERSION, "results": results}


def prepare_folder(folder: Path) -> None:
    """Find out that the folder cannot be written before the compilers run, not after."""
    with explained(folder, InputError):
        folder.mkdir(parents=True, exist_ok=True)
        probe(folder)


def save_reports(rows: Sequence[CompileRow], folder: Path) -> None:
    kernels = (kernel for row in rows for kernel in row.kernels)
    contents = dict(file for kernel in kernels for file in _files(kernel).values())
    contents["compile.json"] = (
        f"{json.dumps(reports_json(rows, with_paths=True), indent=2)}\n".encode()
    )
    with explained(folder, InputError):
        for name, data in contents.items():
            (folder / name).parent.mkdir(exist_ok=True)
            write_atomic(folder / name, data)


def _entry(kernel: KernelReport, with_paths: bool) -> dict[str, Any]:
    figures: dict[str, Any] = encode(replace(kernel, listing=None, binary=None))
    paths = {kind: name for kind, (name, _) in _files(kernel).items()} if with_paths else {}
    return figures | paths


def _files(kernel: KernelReport) -> dict[str, tuple[str, bytes]]:
    """Name a kernel's files by their contents, so that cases which share it share its files."""
    listing, binary = (kernel.listing or "").encode(), kernel.binary or b""
    digest = hashlib.sha256(listing + binary).hexdigest()[:8]
    stem = f"{kernel.target}/{slug(kernel.name, '_', 60)}-{digest}"
    parts = zip(
        ("listing", "binary"),
        _SUFFIXES.get(kernel.target[:2], ("txt", "bin")),
        (listing, binary),
        strict=True,
    )
    return {kind: (f"{stem}.{suffix}", data) for kind, suffix, data in parts if data}
