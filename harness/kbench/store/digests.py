"""Content addresses, and the objects that a stored run keeps under them."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import rfc8785

from kbench.errors import InputError
from kbench.model.case import SAFE_INTEGER
from kbench.store.files import read_json

API_VERSION = "kernelindex.dev/v1alpha1"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

Json = dict[str, Any]

# RFC 8785 is slow, and every row repeats a protocol, an environment and an operation.
_recent_digests: dict[str, str] = {}
_DIGESTS_KEPT = 8192


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def hex_of(digest: str) -> str:
    return digest.removeprefix("sha256:")


def manifest_digest(manifest: Mapping[str, Any]) -> str:
    """Digest a manifest in normal form: durations in nanoseconds, and `support` lists sorted."""
    identity = {key: manifest[key] for key in ("apiVersion", "kind", "spec")}
    if (digest := _recent_digests.get(text := repr(identity))) is None:
        if len(_recent_digests) >= _DIGESTS_KEPT:
            _recent_digests.clear()
        digest = _recent_digests[text] = digest_of(rfc8785.dumps(identity))
    return digest


def pretty(document: Any) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def canonical(value: Any) -> str:
    """One spelling for any value from a case file, those that JSON lacks included."""
    return json.dumps(_normal(value), sort_keys=True, separators=(",", ":"))


def is_json_number(value: Any) -> bool:
    """Whether RFC 8785 keeps it apart from every other number."""
    if isinstance(value, int):
        return abs(value) <= SAFE_INTEGER
    return isinstance(value, float) and math.isfinite(value) and repr(value) != "-0.0"


def _normal(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _normal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normal(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not is_json_number(value):
            return {"number": repr(value)}
        return int(value) if abs(value) <= SAFE_INTEGER and value == int(value) else value
    return value if value is None or isinstance(value, bool | str) else str(value)


@dataclass(frozen=True)
class Object:
    """A file under objects/."""

    digest: str
    extension: str
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, data: bytes, extension: str) -> Object:
        return cls(digest_of(data), extension, data)

    @classmethod
    def of_text(cls, text: str, extension: str = "txt") -> Object:
        return cls.of(text.encode(errors="backslashreplace"), extension)

    @classmethod
    def of_value(cls, value: Any) -> Object:
        return cls.of_text(canonical(value), "json")

    @classmethod
    def of_manifest(cls, manifest: Mapping[str, Any]) -> Object:
        """A manifest is filed under kernelindex's digest, which leaves out its metadata."""
        return cls(manifest_digest(manifest), "json", pretty(manifest))

    @property
    def uri(self) -> str:
        """The object's path, relative to the stored run."""
        return f"objects/{hex_of(self.digest)}.{self.extension}"

    @property
    def reference(self) -> Json:
        return {"uri": self.uri, "digest": self.digest}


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
