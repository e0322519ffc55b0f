"""The gate on plain callables, in this process."""

from dataclasses import replace

from benchmarks.gate.problem import Draw
from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.tolerance import compare
from kbench.engine.context import KernelContext
from kbench.engine.inputs.draws import draw
from kbench.engine.inputs.tensors import dtype_name
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.trial import Trial
from kbench.model.case import Fill, Input, Output, Workload
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import Failure
from kbench.plugins import Device, DeviceInfo

CPU = DeviceInfo(
    vendor="none", product="host", architecture="none", cache_bytes=1 << 16, is_cpu=True
)


def bound(function, workload, **options):
    return Kernel(function, workload, KernelContext(Language(Device(0, CPU))), **options)


class Gate:
    """A case. Each input is a `Draw`, or a tensor that is never redrawn."""

    def __init__(self, reference, check=None, tolerance=None, precision=None, **inputs):
        self.reference = reference
        self.given = {name: each for name, each in inputs.items() if not isinstance(each, Draw)}
        specs = [_input(name, each, seed) for seed, (name, each) in enumerate(inputs.items())]
        self.values = draw(specs, "cpu") | self.given
        result = reference(**{name: tensor.clone() for name, tensor in self.values.items()})
        results = enumerate(result) if isinstance(result, tuple) else [("", result)]
        outputs = [Output(f"out{i}", None, _dtype(t), tolerance) for i, t in results]
        self.workload = Workload(inputs=tuple(specs), outputs=tuple(outputs), precision=precision)
        self.check = check

    def oracle(self):
        check = self.check and OwnCheck(self.check, self.workload, "valid")
        return LiveOracle(
            bound(self.reference, self.workload, is_reference=True), self.given, check
        )

    def __call__(self, function):
        """The outcome of a function, which may be the reference."""
        kernel = bound(function, self.workload, is_reference=function is self.reference)
        try:
            trial = Trial(kernel, self.oracle(), mode="check")
            trial.gate()
            return trial.close()
        except Failure as failure:
            return failure.outcome()

    def passes(self, function):
        outcome = self(function)
        assert outcome.status in ("checked", "incorrect_numerical"), outcome.reason
        return outcome.status == "checked"


def assert_passes(outputs, reference, inputs, attrs):
    """Judge outputs that were made elsewhere from these inputs, by the default rule."""
    inputs = {name: tensor.cpu() for name, tensor in inputs.items()}
    workload = Workload(
        inputs=tuple(_input(name, tensor, 0) for name, tensor in inputs.items()),
        outputs=tuple(Output(name, None, _dtype(tensor)) for name, tensor in outputs.items()),
        attrs=attrs,
    )
    answer = LiveOracle(bound(reference, workload), inputs).seeded
    for name, tensor in outputs.items():
        compare(name, tensor.cpu(), answer.expected[name])


def _dtype(tensor):
    return DTYPES[dtype_name(tensor.dtype)]


def _input(name, source, seed):
    if isinstance(source, Draw):
        dtype = DTYPES[source.dtype or "float32"]
        return Input(name, source.shape, dtype, replace(source.fill, seed=seed))
    return Input(name, tuple(source.shape), _dtype(source), Fill("constant", {"value": 0}))
