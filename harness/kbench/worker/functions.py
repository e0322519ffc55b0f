"""The languages and functions that a worker has loaded, each of them once."""

import gc
from functools import partial

from kbench import heartbeat
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.context import KernelContext
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.modules import ClassKernel, is_module_class
from kbench.engine.setup import Setup
from kbench.model.case import REFERENCE, Case, Implementation, Workload
from kbench.model.outcome import Failure
from kbench.plugins import Device
from kbench.worker.backends import load_language
from kbench.worker.loader import load_function
from kbench.worker.problem_sets import load_from_problem
from kbench.worker.sources import SourceTracker


class LoadedFunction:
    """A function from a file, with its set-up, and what they keep from one case to the next."""

    def __init__(self, implementation: Implementation, language: Language) -> None:
        self.sources = SourceTracker(implementation)
        self.context = KernelContext(language, self.sources.watch)
        with self.context.active(), self.sources.watch():
            if implementation.problem:
                self.function = load_from_problem(implementation, language.device)
            else:
                self.function = load_function(implementation)
            self.setup = implementation.setup and load_function(implementation.setup)


class Functions:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._languages: dict[str, Language] = {}
        self._functions: dict[object, LoadedFunction] = {}

    def language(self, name: str) -> Language:
        if name not in self._languages:
            heartbeat.beat(f"loading {name}")
            self._languages[name] = load_language(name)(self._device)
            gc.freeze()
        return self._languages[name]

    def load(self, implementation: Implementation) -> LoadedFunction:
        if implementation.code not in self._functions:
            language = self.language(implementation.language)
            self._functions[implementation.code] = LoadedFunction(implementation, language)
        return self._functions[implementation.code]

    def kernel(
        self, workload: Workload, implementation: Implementation, *, for_oracle: bool = False
    ) -> Kernel:
        loaded, tunables, setup = self.load(implementation), implementation.tunables, None
        if implementation.setup and loaded.setup:
            label = implementation.setup.label
            setup = Setup(loaded.setup, workload, loaded.context, label, tunables)
        of_class = partial(ClassKernel, for_oracle=for_oracle)
        return (of_class if is_module_class(loaded.function) else Kernel)(
            loaded.function,
            workload,
            loaded.context,
            label=implementation.label,
            tunables=tunables,
            is_reference=implementation.name == REFERENCE,
            setup=setup,
            clobbers=implementation.clobbers,
        )

    def check_of(self, case: Case) -> OwnCheck | None:
        if case.check is None:
            return None
        try:
            function = self.load(case.check).function
        except Failure as failure:
            raise Failure("invalid_reference", f"the `check` does not load: {failure}") from None
        return OwnCheck(function, case, case.check.label)
