"""Stored runs as one kernelindex submission bundle, in which every digest resolves.

KernelIndex calls an implementation deployable if it has an install recipe and a licence. An export
adds them. A stored manifest has neither, so that its digest follows only the code.
"""

import functools
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kbench.errors import InputError
from kbench.model.rows import Row, Run
from kbench.store.digests import API_VERSION, Json, hex_of, manifest_digest, object_path
from kbench.store.naming import clip, distinct_slug, slug, spdx_expression, with_spec, without_empty
from kbench.store.reader import record
from kbench.store.upgrade import with_operation
from kbench.store.validation.findings import Findings
from kbench.store.validation.policies import shortfalls
from kbench.store.validation.stored import check_stored
from kbench.store.yaml_text import yaml_text

_HOSTS = {"github.com": "github", "gitlab.com": "gitlab", "huggingface.co": "huggingface"}
_LICENCE_LIMIT, _COMMAND_LIMIT = 200, 1000


@dataclass(frozen=True)
class Bundle:
    document: Json
    left_out: tuple[Row, ...]  # These were imported without a workload and an implementation.
    shortfalls: tuple[str, ...]  # These say why the index would rate some of it lower.


def make_bundle(runs: Sequence[Run], licence: str | None = None) -> Bundle:
    """Bundle the runs, or raise InputError if one is damaged, since a bundle gets published."""
    findings = Findings()
    for run in runs:
        if run.path:
            check_stored(run.path, findings)
    findings.raise_any()
    contents, left_out = _BundleBuilder(licence), []
    for run in runs:
        for row in run.results:
            if (found := record(row)) and not contents.add(run, row, found):
                left_out.append(row)
    return Bundle(contents.document(), tuple(left_out), tuple(shortfalls(contents.rated())))


class _BundleBuilder:
    def __init__(self, licence: str | None) -> None:
        self._licence = licence
        self._read = functools.cache(with_operation)
        self._path = functools.cache(object_path)
        self._manifests: dict[str, Json] = {}  # This and the next are keyed by digest.
        self._project_of: dict[str, str] = {}
        self._records: list[Json] = []
        self._alike: dict[object, list[Json]] = defaultdict(list)
        self._projects: dict[str, Json] = {}
        self._names: set[str] = set()
        # These two give the digest in the bundle of what was stored under another.
        self._workloads: dict[str, str] = {}
        self._codes: dict[object, str] = {}

    def add(self, run: Run, row: Row, found: Json) -> bool:
        spec = found["run"]["spec"]
        stored = spec["workloadDigest"], spec["implementationDigest"]
        if not (run.path and all(self._path(run.path, digest) for digest in stored)):
            return False
        (workload, operation), (implementation, _) = (self._read(run.path, d) for d in stored)
        if stored[0] not in self._workloads:
            self._keep(operation)
            self._workloads[stored[0]] = self._keep(workload)
        if (published := (stored[1], run.path, row.sources)) not in self._codes:
            self._codes[published] = self._keep(deployable(implementation, row, self._licence))
        code = self._codes[published]
        spec["workloadDigest"], spec["implementationDigest"] = self._workloads[stored[0]], code
        self._project_of[code] = self._project(run, implementation)
        self._keep_record(found)
        return True

    def _keep_record(self, found: Json) -> None:
        """Keep a record once. Its digest is costly, so only records that look alike get one."""
        manifest = found["run"]
        spec, metadata = manifest["spec"], manifest["metadata"]
        alike = self._alike[
            spec["workloadDigest"], spec["implementationDigest"], spec["observedAt"]
        ]
        if alike and manifest_digest(manifest) in map(manifest_digest, alike):
            return
        if metadata["name"] in self._names:  # The same row came from another night.
            metadata["name"] = f"{metadata['name'][:187]}-{hex_of(manifest_digest(manifest))[:12]}"
        self._names.add(metadata["name"])
        alike.append(manifest)
        self._records.append(found)

    def rated(self) -> list[Json]:
        return [*self._manifests.values(), *(found["run"] for found in self._records)]

    def document(self) -> Json:
        def of_kind(kind: str) -> list[Json]:
            return [manifest for manifest in self._manifests.values() if manifest["kind"] == kind]

        return {
            "projects": list(self._projects.values()),
            "operations": of_kind("OperationSpec"),
            "workloads": of_kind("WorkloadCase"),
            "implementations": [
                {"projectSlug": project, "manifest": self._manifests[digest]}
                for digest, project in self._project_of.items()
            ],
            "runs": self._records,
        }

    def _keep(self, manifest: Json) -> str:
        self._manifests.setdefault(digest := manifest_digest(manifest), manifest)
        return digest

    def _project(self, run: Run, implementation: Json) -> str:
        repository = implementation["spec"]["projectRevision"].get("repository")
        host, _, path = (repository or "").removeprefix("https://").partition("/")
        title = clip(path or host or run.imported_from or "Unpublished kernels")
        spec = without_empty(name=title, repository=repository)
        if host in _HOSTS:
            spec["host"] = {"kind": _HOSTS[host], "id": title}
        project = {
            "apiVersion": API_VERSION,
            "kind": "SoftwareProject",
            "metadata": {},
            "spec": spec,
        }
        name = slug(title, limit=87)
        if name in self._projects and self._projects[name]["spec"] != spec:
            name = distinct_slug(title, manifest_digest(project))
        self._projects[name] = {**project, "metadata": {"name": name, "title": title}}
        return name


def bundle_text(bundle: Bundle, as_json: bool) -> str:
    if as_json:
        return json.dumps(bundle.document, indent=2) + "\n"
    return yaml_text(bundle.document)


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
    """Add the licence and the install recipe to a manifest, as far as they are known."""
    fields: Json = {"licensing": {"declared": licence}} if licence else {}
    if recipe := _git_recipe(implementation, row):
        revision = implementation["spec"]["projectRevision"] | without_empty(
            commit=recipe.get("commit")
        )
        variant = {"name": "source", "install": recipe}
        fields |= {"projectRevision": revision, "buildVariants": [variant]}
    return with_spec(implementation, **fields)


def _git_recipe(implementation: Json, row: Row) -> Json | None:
    """Return a recipe only if a clone at the commit holds every file that the kernel loaded."""
    repository = implementation["spec"]["projectRevision"].get("repository")
    # The manifest of a dirty tree names no commit.
    commit = implementation["metadata"].get("labels", {}).get("commit")
    paths = [PurePosixPath(source.path) for source in row.sources]
    elsewhere = any(path.is_absolute() or "site-packages" in path.parts for path in paths)
    if elsewhere or not (repository and commit):
        return None
    clone = shlex.join(["git", "clone", repository, "kernels"])
    command = f"{clone} && {shlex.join(['git', '-C', 'kernels', 'checkout', commit])}"
    return without_empty(
        kind="git",
        repository=repository,
        commit=commit if re.fullmatch(r"[0-9a-f]{40}", commit) else None,  # It takes only SHA-1.
        command=command if len(command) <= _COMMAND_LIMIT else None,
    )
