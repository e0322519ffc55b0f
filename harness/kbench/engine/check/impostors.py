"""A test of the test: cheap wrong answers, which a case that proves anything refuses."""

from collections.abc import Collection, Iterable, Iterator

import torch

from kbench.engine.check.answer import Answer, Impostor
from kbench.engine.check.bands import chunks
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.check.tolerance import Expected, accepts
from kbench.engine.inputs.tensors import as_plain, is_inexact, plain_dtype
from kbench.model.case import Workload

ALL_ZEROS = Impostor("zeros")
_FACTOR = 1.1
# The advice is for a case that has no rule of its own. The first kind that passes is named.
_KINDS = {
    "zeros": ("zeros", "scale the inputs so that the answer is well above its rounding error"),
    "copy": ("a copy of {copies}", "choose inputs or attrs for which the op changes it more"),
    "unrounded": ("skipping the rounding", "make the rounded values an output, too"),
    "mean": ("its own mean", "draw inputs that vary more, with a larger `scale`"),
    "rolled": ("itself moved by one element", "draw inputs whose neighbouring elements differ"),
    "scaled": (f"{_FACTOR} times itself", "use a wider dtype, or inputs that cancel less"),
}


def passing(answer: Answer, check: OwnCheck | None, *, random: bool) -> frozenset[Impostor]:
    """The impostors that pass although they differ from the answer."""
    # Nothing else passes a comparison of bits, and random values are as right in any order.
    loose = [name for name, right in answer.expected.items() if check or right.tolerance]
    every = (each for each in _impostors(answer, loose) if not (random and each.kind == "rolled"))
    return frozenset(e for e in still_passing(every, answer, check) if _differs(e, answer))


def still_passing(
    impostors: Iterable[Impostor], answer: Answer, check: OwnCheck | None
) -> frozenset[Impostor]:
    return frozenset(each for each in impostors if _passes(each, answer, check))


def describe(impostors: Collection[Impostor], workload: Workload, *, checked: bool) -> str:
    """The worst of these, and what to change."""
    worst = min(impostors, key=lambda each: (list(_KINDS).index(each.kind), each))
    what, advice = (text.format(copies=worst.copies) for text in _KINDS[worst.kind])
    own = workload.own_tolerances
    if checked:
        advice = "make the `check` stricter"
    elif worst.output in own or (own and not worst.output):
        advice = "tighten the `tolerance`"
    return f"{what} would pass for {worst.output or 'every output'}: {advice}"


def _impostors(answer: Answer, outputs: list[str]) -> Iterator[Impostor]:
    if outputs:
        yield ALL_ZEROS
    for name in outputs:
        right = answer.expected[name]
        kinds = ("mean", "rolled", "scaled") if is_inexact(right.dtype) else ("rolled",)
        yield from (Impostor(kind, name) for kind in kinds)
        if name in answer.unrounded:
            yield Impostor("unrounded", name)
        if len(answer.expected) > 1:
            yield Impostor("zeros", name)
        for source, value in answer.values.items():
            floats = is_inexact(value.dtype) and is_inexact(right.dtype)
            alike = (
                value.shape == right.values.shape and value.is_complex() == right.dtype.is_complex
            )
            if floats and alike:
                yield Impostor("copy", name, source)


def _passes(impostor: Impostor, answer: Answer, check: OwnCheck | None) -> bool:
    faked = _faked(impostor, answer)
    if check is None:
        return all(accepts(_pieces(impostor, answer, right), right) for right in faked.values())
    outputs = {name: right.values.to(right.dtype) for name, right in answer.expected.items()}
    for name, right in faked.items():
        if pieces := [fake for fake, _ in _pieces(impostor, answer, right)]:
            outputs[name] = torch.cat(pieces).view(right.dtype).view(right.values.shape)
    return not check.refusal(answer.values, outputs, answer.expected)


def _differs(impostor: Impostor, answer: Answer) -> bool:
    return any(
        bool((fake.double() - real.to(fake.dtype).double()).nan_to_num_(0.0).any())
        for right in _faked(impostor, answer).values()
        if not (right.residue or right.constant)
        for fake, real in _pieces(impostor, answer, right)
    )


def _faked(impostor: Impostor, answer: Answer) -> dict[str, Expected]:
    return {n: right for n, right in answer.expected.items() if impostor.output in ("", n)}


def _pieces(
    impostor: Impostor, answer: Answer, right: Expected
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Chunks of the impostor and of the answer. The first is nearly always enough to refuse it."""
    source = answer.values.get(impostor.copies, right.values)
    if impostor.kind == "unrounded":
        source = answer.unrounded[impostor.output]
    mean = _mean(right.values) if impostor.kind == "mean" else 0.0
    for real, fake in chunks(right.values, source):
        if impostor.kind == "rolled":
            fake = torch.cat([real[-1:], real[:-1]])
        elif impostor.kind == "scaled":
            fake = real.double() * _FACTOR
        elif impostor.kind in ("zeros", "mean"):
            fake = torch.empty_like(real, dtype=torch.float64).fill_(mean)
        yield fake.to(plain_dtype(right.dtype)), real


def _mean(values: torch.Tensor) -> float:
    total = sum(float(part.double().sum()) for (part,) in chunks(values))
    return total / max(as_plain(values).numel(), 1)
