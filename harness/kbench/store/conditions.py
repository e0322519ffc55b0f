"""The protocol and environment manifests: how and where a run was measured.

Neither spec holds anything that differs between two runs on one machine.
"""

from kbench.errors import InputError
from kbench.model.environment import Environment
from kbench.model.protocols import Method
from kbench.store.digests import DIGEST, Json
from kbench.store.naming import clip, distinct_token, manifest, token, without_empty
from kbench.store.workload import DEFAULT_COMPARATOR


def protocol_manifest(method: Method) -> Json:
    eviction = clip(f"Cache eviction: {method.eviction or 'none'}.", 1000)
    spec = {
        "harness": {"name": "kbench", "version": f"method-{method.version}"},
        "measurement": without_empty(
            timer=token(method.timer),
            compileIncluded=False,
            setupIncluded=False,
            warmupIterations=method.warmup_calls,
            samples=method.samples,
            primaryStatistic=method.statistic,
        ),
        "correctness": {"reference": "the op's reference", "comparator": DEFAULT_COMPARATOR},
        "comparability": {"family": token(f"kbench_{method.protocol}"), "notes": eviction},
    }
    # The description is metadata, so that rewording it resets nobody's history.
    description = clip(method.description, 2000)
    return manifest("BenchmarkProtocol", f"kbench {method.protocol}", spec, description=description)


def environment_manifest(environment: Environment) -> Json:
    device = environment.device
    vendor = token(device.vendor)
    toolkit = clip(device.toolkit or "", 100)
    libraries = {
        "python": environment.python,
        "toolkit": None if vendor == "nvidia" else toolkit,
        **device.libraries,
    }
    settings = {clip(name): clip(str(value), 500) for name, value in device.settings.items()}
    spec = without_empty(
        hardware=without_empty(
            vendor=vendor,
            product=clip(device.product) or "unknown",
            architecture=token(device.architecture),
            memoryBytes=device.memory_bytes or None,
            count=1,
        ),
        software=without_empty(
            operatingSystem=clip(environment.operating_system),
            driver=clip(device.driver or "", 100),
            cudaToolkit=toolkit if vendor == "nvidia" else None,
            framework={"name": "pytorch", "version": clip(environment.torch, 100)},
            libraries={distinct_token(k): clip(str(v), 100) for k, v in libraries.items() if v},
        ),
        settings=without_empty(environmentVariables=settings),
        imageDigest=_image_digest(environment.image_digest),
    )
    return manifest("ExecutionEnvironment", device.product, spec)


def _image_digest(given: str | None) -> str | None:
    if not given:
        return None
    digest = given.strip().rpartition("@")[2]  # Docker prints NAME@sha256:HEX.
    if not DIGEST.fullmatch(digest):
        raise InputError(f"the image digest {given!r} is not sha256: and 64 hexadecimal digits")
    return digest
