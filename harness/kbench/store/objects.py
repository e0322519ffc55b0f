"""Reading the files under a stored run's objects/, each checked against its digest."""

import contextlib
from pathlib import Path

from kbench.errors import InputError
from kbench.store.digests import DIGEST, Json, digest_of, hex_of, manifest_digest
from kbench.store.index import read_json


def object_path(folder: Path, digest: str) -> Path | None:
    if not DIGEST.fullmatch(digest):
        return None
    usual = folder / "objects" / f"{hex_of(digest)}.json"
    return usual if usual.is_file() else next(usual.parent.glob(f"{hex_of(digest)}.*"), None)


def read_object(folder: Path, digest: str) -> bytes:
    """Read an object other than a manifest."""
    path = _existing(folder, digest)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if digest_of(data) != digest:
        raise _changed(path)
    return data


def read_manifest(folder: Path, digest: str) -> Json:
    path = _existing(folder, digest)
    manifest: Json = read_json(path)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if manifest_digest(manifest) == digest:
            return manifest
    raise _changed(path)


def _existing(folder: Path, digest: str) -> Path:
    if (path := object_path(folder, digest)) is None:
        raise InputError(f"{folder} is damaged: the object {digest} is missing")
    return path


def _changed(path: Path) -> InputError:
    return InputError(f"{path} is damaged: its contents do not match its digest")
