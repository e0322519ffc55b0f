"""The specs that say how it went: protocol, environment and run."""

from typing import Annotated, Literal, NotRequired, Required

from pydantic import AfterValidator, Field

from kbench.store.validation import fields as f
from kbench.store.validation.fields import Closed, Token


class _Harness(Closed, total=False):
    name: Required[f.Text200]
    version: f.Text100
    repository: f.Url
    commit: f.Commit


class _ProtocolMeasurement(Closed, total=False):
    timer: Required[Token]
    primaryStatistic: Required[Token]
    synchronization: Token
    compileIncluded: bool
    setupIncluded: bool
    warmupIterations: f.Size
    warmupDuration: f.Duration
    measuredIterations: f.Count
    samples: f.Count
    inputRegeneration: Token
    outlierPolicy: f.Text500


class _Check(Closed):
    reference: f.Text500
    comparator: Token


class _DevicePolicy(Closed, total=False):
    clocksLocked: bool
    powerLimitWatts: f.Positive
    persistenceMode: bool


class _Comparability(Closed):
    family: Token
    notes: NotRequired[f.Text1000]


class ProtocolSpec(Closed, total=False):
    harness: Required[_Harness]
    measurement: Required[_ProtocolMeasurement]
    correctness: _Check
    devicePolicy: _DevicePolicy
    comparability: _Comparability


class _Hardware(Closed, total=False):
    vendor: Required[Token]
    product: Required[f.Text200]
    architecture: Required[Token]
    formFactor: f.Text100
    memoryBytes: f.Count
    count: f.Count
    interconnect: f.Text200


class _Framework(Closed):
    name: Token
    version: f.Text100


class _Software(Closed, total=False):
    operatingSystem: f.Text200
    kernel: f.Text200
    driver: f.Text100
    cudaToolkit: f.Text100
    compiler: f.Text200
    framework: _Framework
    libraries: dict[Token, f.Text100]


class _Settings(_DevicePolicy, total=False):
    eccEnabled: bool
    environmentVariables: dict[f.Text200, f.Text500]


class EnvironmentSpec(Closed, total=False):
    hardware: Required[_Hardware]
    software: Required[_Software]
    settings: _Settings
    imageDigest: f.Digest


class _RunCorrectness(Closed, total=False):
    comparator: Required[Token]
    maximumAbsoluteError: f.Magnitude
    maximumRelativeError: f.Magnitude
    matchedRatio: f.Ratio


class _Latency(Closed, total=False):
    median: f.Duration
    mean: f.Duration
    p05: f.Duration
    p95: f.Duration
    minimum: f.Duration
    maximum: f.Duration
    mad: f.Duration
    confidence95: Annotated[list[f.Duration], Field(min_length=2, max_length=2)]


def _has_centre(latency: _Latency) -> _Latency:
    if "median" not in latency and "mean" not in latency:
        raise ValueError("a latency needs a median or a mean")
    return latency


class _RunTiming(Closed, total=False):
    primaryStatistic: Required[Token]
    latencyNs: Required[Annotated[_Latency, AfterValidator(_has_centre)]]
    samples: f.Count
    rawSamples: f.Artifact


class _RunMeasurement(Closed):
    metric: Token
    unit: Token
    statistic: Token
    value: float
    sampleCount: NotRequired[f.Count]


class _SourceNative(Closed, total=False):
    source: Required[f.Slug]
    benchmark: f.Text200
    externalId: f.Text500
    metrics: dict[Token, float]


class _HarnessRevision(Closed):
    repository: f.Url
    commit: f.Commit


class _RunEvidence(Closed, total=False):
    logs: f.Artifact
    rawSamples: f.Artifact
    harness: _HarnessRevision


_Status = Literal[
    "passed",
    "incorrect_shape",
    "incorrect_dtype",
    "incorrect_numerical",
    "compile_error",
    "runtime_error",
    "timeout",
    "resource_exceeded",
    "invalid_reference",
    "policy_violation",
    "suspected_reward_hack",
    "incomplete_evidence",
    "revoked",
]


class RunSpec(Closed, total=False):
    implementationDigest: Required[f.Digest]
    workloadDigest: Required[f.Digest]
    protocolDigest: Required[f.Digest]
    environmentDigest: Required[f.Digest]
    status: Required[_Status]
    observedAt: Required[f.Instant]
    correctness: _RunCorrectness
    timing: _RunTiming
    measurements: list[_RunMeasurement]
    sourceNative: _SourceNative
    evidence: _RunEvidence
