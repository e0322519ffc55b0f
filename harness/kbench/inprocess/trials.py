"""Putting each of a call's functions through the gate, and timing them in turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from kbench.engine.check.answer import Answer
from kbench.engine.check.oracle import LiveOracle, Oracle, Redraw
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.reference import Reference, blaming_reference
from kbench.engine.check.tolerance import Expected
from kbench.engine.completion import complete
from kbench.engine.diagnosis import diagnose
from kbench.engine.inputs import draws
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.setup import Setup
from kbench.engine.timing.measure import Budget
from kbench.engine.trial import Trial
from kbench.errors import KbenchError
from kbench.inprocess.arguments import Arguments, GivenKernel
from kbench.inprocess.borrowing import CallersContext
from kbench.inprocess.request import Entry, Request, name_of
from kbench.inprocess.workloads import given_workload, never_varied
from kbench.model.case import REFERENCE, Workload
from kbench.model.outcome import Outcome
from kbench.model.protocols import KERNELS, protocol_of
from kbench.tracing import profiler_lingers

_DEFAULT_BUDGET = Budget(time_ns=0.15e9)  # Someone is waiting at a prompt.
_FORWARD_ONLY = 'no gradient was checked or timed; for that, add pass_="backward" or pass_="full"'
_CONSTANT = (
    "weak_case: a kernel that ignores {names} would pass, as all the values there are 0 or 1; "
    "use random ones"
)
_NO_ARGUMENTS = (
    "it was never checked on other values, as no argument holds any that kbench may vary; "
    "pass the tensors in `args`, where a closure hides them"
)
_LEFT_UNPROFILED = (
    'the profiler would slow this process\'s later launches; to attach it, pass timer="kernels"'
)
_FIX_STRUCTURE = "if it counts on a property that other values lack, name that input under `fixed`"


@dataclass(frozen=True)
class _NoOracle:
    """It knows only the shapes of a function's own outputs."""

    seeded: Answer
    check: None = None

    def redraw(self, kind: Redraw) -> None:
        return None


class Trials(contextlib.ExitStack):
    """`languages` are the reference's and the candidates'."""

    def __init__(
        self,
        request: Request,
        arguments: Arguments,
        languages: tuple[Language, Language],
        *,
        grad_enabled: bool,
    ) -> None:
        super().__init__()
        self._request = request
        self._arguments = arguments
        self._device = languages[0].device.torch_device
        self._describe = partial(given_workload, request, arguments, grad_enabled=grad_enabled)
        lingers = profiler_lingers(languages[0].device) and request.options.timer != KERNELS
        self._why_no_launches = _LEFT_UNPROFILED if lingers else None
        self._contexts = {}
        for entry in request.entries:
            context = CallersContext(languages[entry.name != REFERENCE], spoils=request.is_checked)
            self._contexts[entry.name] = context
            self.callback(context.put_back)
        self.workload, self.values = self._describe(request.entries[0], self._device)
        self.outcomes: dict[str, Outcome] = {}
        self._open: dict[str, Trial] = {}

    def run(self) -> dict[str, Outcome]:
        request, options, oracle = self._request, self._request.options, None
        if request.is_checked:
            with self._row(REFERENCE), blaming_reference():
                oracle = self._oracle()
            if oracle is None:
                return dict.fromkeys(self._contexts, self.outcomes[REFERENCE])
        kernels: dict[str, tuple[Kernel, Oracle]] = {}
        for entry in request.entries:
            with self._row(entry.name):
                kernel, own = (
                    (self._kernel(entry, self.workload), oracle)
                    if oracle
                    else self._unchecked(entry)
                )
                self._open[entry.name] = Trial(
                    kernel, own, options.mode, protocol_of(options.protocol, options.timer)
                )
                self._open[entry.name].gate()
                kernels[entry.name] = kernel, own
        for name, trial in list(self._open.items()):
            with self._row(name):
                if not trial.timed:
                    self.outcomes[name] = self._open.pop(name).close()
                elif name != request.baseline and request.baseline in kernels:
                    trial.pair(*kernels[request.baseline])
        self._visit(_DEFAULT_BUDGET if options.budget is None else Budget.of(options.budget))
        return {name: self._explained(name, self.outcomes[name]) for name in self._contexts}

    def _visit(self, budget: Budget) -> None:
        while self._open:
            for name in list(self._open):
                with self._row(name):
                    if self._open[name].visit(budget):
                        trial = self._open.pop(name)
                        self.outcomes[name] = trial.close(why_no_launches=self._why_no_launches)

    def _oracle(self) -> Oracle:
        request = self._request
        reference = partial(self._kernel, request.entries[0])
        self.workload = complete(self.workload, reference, self.values, infer=True)
        check = request.check and OwnCheck(request.check, self.workload, name_of(request.check))
        return LiveOracle(reference(self.workload), self.values, check)

    def _unchecked(self, entry: Entry) -> tuple[Kernel, Oracle]:
        workload, values = self._describe(entry, self._device)
        kernel_for = partial(self._kernel, entry)
        workload = complete(workload, kernel_for, values, infer=True, only_tensors=True)
        if entry is self._request.entries[0]:
            self.workload = workload
        values |= draws.draw([t for t in workload.inputs if t.name not in values], self._device)
        results = Reference(kernel := kernel_for(workload)).as_written(values)
        shapes = {n: Expected(t.new_empty(()).expand(t.shape), t.dtype) for n, t in results.items()}
        return kernel, _NoOracle(Answer(values, shapes, "", judged=False))

    def _kernel(self, entry: Entry, workload: Workload) -> Kernel:
        context, aliases = self._contexts[entry.name], self._arguments.aliases
        label, clobbers = name_of(entry.function), [aliases.get(n, n) for n in entry.clobbers]
        if entry.setup:
            setup = Setup(entry.setup, workload, context, name_of(entry.setup), {})
            return Kernel(
                entry.function, workload, context, label=label, setup=setup, clobbers=clobbers
            )
        return GivenKernel(
            entry.function,
            workload,
            context,
            self._arguments,
            self._request.entries[0].function if self._request.is_checked else entry.function,
            label=label,
            is_reference=entry.name == REFERENCE,
            clobbers=clobbers,
        )

    def _explained(self, name: str, outcome: Outcome) -> Outcome:
        request, remarks, warnings = self._request, [outcome.reason], set(outcome.warnings)
        if "perturbed" in (outcome.reason or "").partition("\n")[0]:
            remarks.append(_FIX_STRUCTURE)
        if request.is_checked and name != REFERENCE and outcome.status in ("passed", "checked"):
            if not self._arguments.tensors:
                remarks.append(_NO_ARGUMENTS)
            if request.grad and request.pass_ == "forward":
                remarks.append(_FORWARD_ONLY)
            if names := never_varied(request, self.workload, self.values):
                remarks.append(_CONSTANT.format(names=", ".join(names)))
                warnings.add("weak_case")
        reason = "\n".join(filter(None, remarks)) or None
        return replace(outcome, reason=reason, warnings=tuple(sorted(warnings)))

    @contextlib.contextmanager
    def _row(self, name: str) -> Iterator[None]:
        try:
            yield
        except KbenchError:
            raise
        except Exception as error:
            self._open.pop(name, None)
            self.outcomes[name] = diagnose(error).outcome()
            self._contexts[name].put_back()  # Another function may read what this one returned.
