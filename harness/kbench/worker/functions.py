"""The languages and functions that a worker has loaded, each of them once."""

import gc

from kbench import heartbeat
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.kernel import Kernel, KernelContext
from kbench.engine.language import Language
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import Failure
from kbench.plugins import Device
from kbench.worker.backends import load_language
from kbench.worker.loader import load_function
from kbench.worker.sources import SourceTracker


class LoadedFunction:
    """A function from a file, with what it keeps from one case to the next."""

    def __init__(self, implementation: Implementation, language: Language) -> None:
        self.sources = SourceTracker(implementation.path)
        self._context = KernelContext(language, self.sources.watch)
        with self._context.active(), self.sources.watch():
            self.function = load_function(implementation)

    def kernel(self, case: Case, implementation: Implementation) -> Kernel:
        return Kernel(
            self.function,
            case,
            self._context,
            label=implementation.label,
            tunables=implementation.tunables,
            is_reference=implementation.name == REFERENCE,
        )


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

    def check_of(self, case: Case) -> OwnCheck | None:
        if case.check is None:
            return None
        try:
            function = self.load(case.check).function
        except Failure as failure:
            raise Failure("invalid_reference", f"the `check` does not load: {failure}") from None
        return OwnCheck(function, case, case.check.label)
