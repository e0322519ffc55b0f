"""The specs that say what was run: project, operation, workload and implementation."""

from typing import Annotated, Literal, NotRequired, Required

from pydantic import AfterValidator, Field

from kbench.store.validation import fields as f
from kbench.store.validation.fields import Closed, Token


class _Host(Closed):
    kind: Literal["github", "huggingface", "gitlab", "other"]
    id: f.Text200


class _Package(Closed):
    ecosystem: Token
    name: f.Text200


class ProjectSpec(Closed, total=False):
    name: Required[f.Text200]
    kind: Literal["library", "individual", "vendor"]
    repository: f.Url
    homepage: f.Url
    host: _Host
    packages: list[_Package]


class _OperationAxis(Closed, total=False):
    role: Required[Literal["variable", "constant", "derived"]]
    type: Required[Literal["integer"]]
    value: f.Integer
    minimum: f.Integer
    maximum: f.Integer
    expression: f.Arithmetic


def _fits_its_role(axis: _OperationAxis) -> _OperationAxis:
    if axis["role"] == "constant" and "value" not in axis:
        raise ValueError("a constant axis needs a value")
    if axis["role"] == "derived" and "expression" not in axis:
        raise ValueError(
            "a derived axis needs an expression; if kbench wrote this, export the stored run again"
        )
    return axis


class _TensorType(Closed):
    shape: Annotated[list[f.Size | Token], Field(min_length=1)]
    dtype: Token
    layout: NotRequired[Literal["row_major", "col_major", "contiguous", "strided"]]


class _ScalarType(Closed):
    dtype: Token


class _Argument(Closed, total=False):
    name: Required[Token]
    tensor: _TensorType
    scalar: _ScalarType


def _tensor_or_scalar(argument: _Argument) -> _Argument:
    if ("tensor" in argument) == ("scalar" in argument):
        raise ValueError("an argument is either a tensor or a scalar")
    return argument


_Arguments = Annotated[
    list[Annotated[_Argument, AfterValidator(_tensor_or_scalar)]], Field(min_length=1)
]


class _Semantics(Closed):
    expression: NotRequired[f.Text2000]
    mutation: Literal["none", "in_place", "destination"]
    determinism: Literal["deterministic", "nondeterministic", "unspecified"]


class _Reference(Closed):
    language: Token
    artifact: NotRequired[f.Artifact]


class OperationSpec(Closed):
    family: f.Slug
    axes: dict[Token, Annotated[_OperationAxis, AfterValidator(_fits_its_role)]]
    inputs: _Arguments
    outputs: _Arguments
    semantics: _Semantics
    reference: NotRequired[_Reference]


class _Data(Closed, total=False):
    generator: Required[Token]
    seed: f.Size
    parameters: dict[Token, float]
    artifact: f.Artifact


class _WorkloadTensor(Closed, total=False):
    shape: Required[Annotated[list[f.Size], Field(min_length=1)]]
    dtype: Required[Token]
    strides: list[f.Integer]
    alignmentBytes: f.Count
    data: _Data


class _Scalar(Closed):
    dtype: Token
    value: float


_Policy = Literal["reject", "exact_match", "ignore"]


class _WorkloadCorrectness(Closed, total=False):
    comparator: Required[Token]
    maxAbsoluteError: f.Magnitude
    maxRelativeError: f.Magnitude
    requiredMatchedRatio: f.Ratio
    nanPolicy: _Policy
    infinityPolicy: _Policy


class WorkloadSpec(Closed):
    operationSpecDigest: f.Digest
    axes: dict[Token, f.Integer]
    tensors: dict[Token, _WorkloadTensor]
    scalars: NotRequired[dict[Token, _Scalar]]
    correctness: _WorkloadCorrectness


class _SuiteCase(Closed):
    externalId: f.Text200
    axes: dict[Token, f.Integer]


class _SuiteCheck(Closed):
    comparator: Token
    description: NotRequired[f.Text500]


class _Aggregation(Closed):
    metric: Token
    statistic: Token


class SuiteSpec(Closed):
    operationSpecDigest: f.Digest
    cases: Annotated[list[_SuiteCase], Field(min_length=1)]
    correctness: _SuiteCheck
    aggregation: _Aggregation


class _ProjectRevision(Closed, total=False):
    repository: f.Url
    commit: f.Commit
    version: f.Text100
    treeDigest: f.Digest


class _OperationLink(Closed):
    specDigest: f.Digest


class _Callable(Closed, total=False):
    language: Required[Token]
    path: f.Text500
    symbol: f.Text200
    interface: Token


class _Support(Closed, total=False):
    hardwareArchitectures: Required[Annotated[list[Token], f.AsSet]]
    dtypes: Required[Annotated[list[Token], f.AsSet]]
    productsTested: Annotated[list[f.Text100], f.AsSet]
    axes: Annotated[list[f.Text200], f.AsSet]
    layouts: Annotated[list[f.Text50], f.AsSet]


class _ImplementationSource(Closed, total=False):
    contentDigest: Required[f.Digest]
    fileName: f.Text200
    sizeBytes: f.Count


class _Install(Closed, total=False):
    kind: Required[Literal["git", "pip", "package", "container", "source"]]
    repository: f.Url
    commit: f.Commit
    package: f.Text200
    version: f.Text100
    command: f.Text1000


class _BuildVariant(Closed):
    name: f.Name
    install: _Install
    requirements: NotRequired[dict[Token, f.Text200]]


class _LicenceFile(Closed):
    path: f.Text500
    digest: NotRequired[f.Digest]


class _Licensing(Closed, total=False):
    declared: f.Text200
    concluded: f.Text200
    evidence: _LicenceFile


class ImplementationSpec(Closed):
    projectRevision: _ProjectRevision
    operation: _OperationLink
    callable: _Callable
    support: _Support
    source: NotRequired[_ImplementationSource]
    buildVariants: NotRequired[list[_BuildVariant]]
    licensing: _Licensing
