"""The only excuses: a kernel really needed something that only a GPU has."""

from kbench.model.outcome import Failure

met: list[Failure] = []


def gap(missing: str) -> Failure:
    advice = "check it on a GPU, or build it with `kbench compile`"
    return _skip(f"Triton's interpreter lacks {missing}; {advice}")


def too_large() -> Failure:
    return _skip("too large for Triton's interpreter; it needs a GPU")


def _skip(reason: str) -> Failure:
    met.append(Failure("skipped", reason))
    return met[-1]
