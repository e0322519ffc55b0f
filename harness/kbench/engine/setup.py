"""A candidate's `setup`: untimed work on the inputs that a deployment never changes."""

import contextlib
from collections.abc import Callable, Mapping
from time import perf_counter_ns
from typing import Any

import torch

from kbench import heartbeat
from kbench.engine.context import KernelContext
from kbench.model.binding import Binding, bind_setup
from kbench.model.case import Workload
from kbench.model.outcome import Failure


class Setup:
    """A misfit raises `Failure`, which calls the function `label`."""

    def __init__(
        self,
        function: Callable[..., Any],
        workload: Workload,
        context: KernelContext,
        label: str,
        tunables: Mapping[str, Any],
    ) -> None:
        handles = context.language.handles
        self.binding = bind_setup(function, workload, label, tunables=tunables, handles=handles)
        self.time_ns: float | None = None  # This is its quickest run, since the first may compile.
        self._function = function
        self._context = context
        self._label = label
        self._workload = workload

    def run(self, buffers: Mapping[str, Any], user: Binding, user_label: str) -> dict[str, Any]:
        """The arguments that it makes for the function whose binding is `user`."""
        heartbeat.beat("running the set-up")
        language = self._context.language
        arguments = {**self.binding.constants, **{n: buffers[n] for n in self.binding.tensors}}
        arguments |= {name: language.handle(name) for name in self.binding.handles}
        first = self._context.watch() if self.time_ns is None else contextlib.nullcontext()
        with first, torch.no_grad():
            language.finish()
            began = perf_counter_ns()
            results = self._function(**arguments)
            language.restore_stream()
            language.finish()
            elapsed_ns = perf_counter_ns() - began
        self.time_ns = min(elapsed_ns, self.time_ns or elapsed_ns)
        return fitting_results(results, self._workload, user, self._label, user_label)


def fitting_results(
    results: object, workload: Workload, user: Binding, label: str, user_label: str
) -> dict[str, Any]:
    """A set-up's results, once they are known to fill the parameters that wait for them."""
    if not isinstance(results, Mapping | None):
        problem = f"returned a {type(results).__name__}; return a dict of arguments by name"
        raise Failure("runtime_error", f"the set-up {label} {problem}")
    found = dict(results or {})
    live = [*(t.name for t in workload.inputs if not t.static), *user.destinations]
    if missing := [name for name in user.prepared if name not in found]:
        problem = f"returns no {', '.join(missing)}, which {user_label} requires"
    elif replaced := [name for name in live if name in found]:
        problem = f"returns {', '.join(replaced)}, and only a static input may be replaced"
    elif user.parameters is not None and (unused := found.keys() - user.parameters):
        problem = f"returns {', '.join(sorted(map(str, unused)))}, which {user_label} does not take"
    else:
        return found
    raise Failure("runtime_error", f"the set-up {label} {problem}")
