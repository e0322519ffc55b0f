"""Fitting users' text, which can hold anything, into kernelindex's narrow fields."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from kbench.store.digests import API_VERSION, Json, hex_of, manifest_digest

SLUG_LIMIT = 100  # KernelIndex cuts a name here, and two operations may not share what is left.
_HASH_DIGITS = 12
_TOKEN = re.compile(r"[a-z][a-z0-9_]*")


def slug(text: str, separator: str = "-", limit: int = 100) -> str:
    """Reduce text to lower-case letters and digits. Different texts can give the same slug."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return separator.join(re.findall(r"[a-z0-9]+", plain))[:limit].strip(separator) or "unnamed"


def token(text: str) -> str:
    """The nearest lower-case token."""
    if _TOKEN.fullmatch(text):
        return text
    word = slug(text, "_")
    return word if word[0].isalpha() else f"x{word}"


def distinct_token(name: str) -> str:
    """A token that no other name gets, so that `X` and `x` stay two tensors."""
    return name if _TOKEN.fullmatch(name) else f"{token(name)}_{_short_hash(name)}"


def record_name(op: str, case: str, implementation: str) -> str:
    words = f"{slug(op, limit=30)}-{slug(case)}-{slug(implementation, limit=30)}"
    return f"{words}-{_short_hash(op, case, implementation)}"


def clip(text: str, limit: int = 200) -> str:
    """Cut text to `limit` UTF-16 units. A hash replaces the rest, so long texts stay distinct."""
    # KernelIndex's database can store neither a lone surrogate nor a NUL.
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    return f"{units[: 2 * (limit - 13)].decode('utf-16-le', 'ignore')}~{_short_hash(text)}"


def labels(values: Mapping[str, Any]) -> dict[str, str]:
    return {distinct_token(k): clip(str(v)) for k, v in values.items() if v not in (None, "")}


def without_empty(**fields: Any) -> Json:
    """The fields that have a value: a manifest omits the rest."""
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def manifest(kind: str, title: str, spec: Json, **metadata: Any) -> Json:
    """Build a manifest, named after its title and its digest so that names never collide."""
    document: Json = {"apiVersion": API_VERSION, "kind": kind, "metadata": {}, "spec": spec}
    name = distinct_slug(title, manifest_digest(document))
    document["metadata"] = without_empty(**{"name": name, "title": clip(title), **metadata})
    return document


def with_spec(document: Json, **fields: Any) -> Json:
    """Copy a manifest, with these fields of its spec replaced and a name to match."""
    metadata = {key: value for key, value in document["metadata"].items() if key != "name"}
    title = metadata.pop("title", "")
    return manifest(document["kind"], title, document["spec"] | fields, **metadata)


def distinct_slug(title: str, digest: str) -> str:
    return f"{slug(title, limit=SLUG_LIMIT - _HASH_DIGITS - 1)}-{hex_of(digest)[:_HASH_DIGITS]}"


def _short_hash(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_HASH_DIGITS]


def spdx_expression(text: str) -> str | None:
    """Return a licence expression in SPDX's own spelling, or None if it is not one."""
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return None
