"""The verdict on a Triton function with no GPU, in this process."""

import os
from unittest import mock

from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.tamper import PatchDetector
from kbench.engine.context import KernelContext
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.trial import Trial
from kbench.model.case import Fill, Input, Output, Workload
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import Failure
from kbench.plugins import Device, DeviceInfo
from kbench_backends.languages.triton import TritonLanguage

CPU = Device(0, DeviceInfo(vendor="none", product="host", architecture="none", is_cpu=True))
SIDE = 16
SIZE = SIDE * SIDE


def verdict(function, reference, dtype="float32", out=None, scale=1.0, exact=False):
    """For a function of `x`, which is SIDE by SIDE like its result."""
    fill = Fill("normal", {"offset": 0.0, "scale": scale}, seed=1)
    workload = Workload(
        inputs=(Input("x", (SIDE, SIDE), DTYPES[dtype], fill),),
        outputs=(Output("out", (SIDE, SIDE), DTYPES[out or dtype]),),
        exact=exact,
    )
    with mock.patch.dict(os.environ):
        language = TritonLanguage(CPU)
    detector = PatchDetector()
    oracle = LiveOracle(
        Kernel(reference, workload, KernelContext(Language(CPU)), is_reference=True)
    )
    try:
        trial = Trial(Kernel(function, workload, KernelContext(language)), oracle, mode="check")
        trial.gate()
        return trial.close()
    except Failure as failure:
        return failure.outcome()
    finally:
        detector.check()
