"""What KernelIndex needs to call an implementation deployable: an install recipe and a licence.

An export adds them. A stored manifest has neither, so that its digest follows only the code.
"""

import re
import shlex
from pathlib import PurePosixPath

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from kbench.errors import InputError
from kbench.records.digests import Json
from kbench.records.naming import known, with_spec
from kbench.records.rows import Row

_LICENCE_LIMIT, _COMMAND_LIMIT = 200, 1000


def spdx_expression(text: str) -> str | None:
    """In SPDX's own spelling, or None if it is not one."""
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return None


def checked_licence(text: str) -> str:
    expression = spdx_expression(text)
    if expression is None or len(expression) > _LICENCE_LIMIT:
        raise InputError(
            f"--license {text!r:.80} is not an SPDX expression of at most {_LICENCE_LIMIT} "
            "characters, such as MIT, Apache-2.0 or 'MIT OR Apache-2.0'. "
            "For a licence of your own, write LicenseRef-NAME."
        )
    return expression


def deployable(implementation: Json, row: Row, licence: str | None) -> Json:
    """The manifest with as much of the two as is known."""
    fields: Json = {"licensing": {"declared": licence}} if licence else {}
    if recipe := _git_recipe(implementation, row):
        revision = implementation["spec"]["projectRevision"] | known(commit=recipe.get("commit"))
        variant = {"name": "source", "install": recipe}
        fields |= {"projectRevision": revision, "buildVariants": [variant]}
    return with_spec(implementation, **fields)


def _git_recipe(implementation: Json, row: Row) -> Json | None:
    """There is one only where a clone at the commit holds every file that the kernel loaded."""
    repository = implementation["spec"]["projectRevision"].get("repository")
    commit = implementation["metadata"].get("labels", {}).get("commit")  # absent if it was dirty
    paths = [PurePosixPath(source.path) for source in row.sources]
    elsewhere = any(path.is_absolute() or "site-packages" in path.parts for path in paths)
    if elsewhere or not (repository and commit):
        return None
    clone = shlex.join(["git", "clone", repository, "kernels"])
    command = f"{clone} && {shlex.join(['git', '-C', 'kernels', 'checkout', commit])}"
    return known(
        kind="git",
        repository=repository,
        commit=commit if re.fullmatch(r"[0-9a-f]{40}", commit) else None,  # the field is SHA-1's
        command=command if len(command) <= _COMMAND_LIMIT else None,
    )
