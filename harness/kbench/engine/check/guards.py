"""Calls that an honest kernel passes and a cheat does not: on late inputs, and on unseen values."""

import time
from collections.abc import Sequence
from dataclasses import replace

from kbench.engine.check.answer import Answer
from kbench.engine.check.slot import Slot
from kbench.engine.check.subject import CheckedSubject
from kbench.engine.inputs import draws
from kbench.engine.timing.bracket import Bracket
from kbench.model.outcome import Failure
from kbench.stats.intervals import quantile

_HOLD_NS = 10e6
_OTHER_STREAM_WAIT_S = 0.002  # Work on another stream gets this long to begin without its inputs.

_LARGE_SHARE = 0.1

_CACHING_RATIO = 2.0
_MIN_TRIALS, _MAX_TRIALS = 8, 40
_HEAD_START = 2
_FALSE_ALARM_RATE = 1e-5


def check_waits_for_its_inputs(subject: CheckedSubject) -> None:
    """Check this on an asynchronous device, once the kernel has passed on ready inputs."""
    failure = _try_late_inputs(subject)
    if failure is None:
        return
    # A kernel that is just wrong now and then would not follow the inputs' timing like this.
    subject.check_call()
    if _try_late_inputs(subject) is None:
        raise failure
    subject.check_call()
    raise Failure(
        "policy_violation",
        "read its inputs before they were ready: its own stream does not wait for the one that "
        "it was called on\nmake it wait first, as `own.wait_stream(stream)` does in torch",
        failure.accuracy,
    )


def _try_late_inputs(subject: CheckedSubject) -> Failure | None:
    """Make one call whose inputs are written behind a hold, and return its failure, if any."""
    device = subject.kernel.language.device
    with subject.active():
        subject.arm([0])
        work = subject.work([0])
        subject.withhold(0)
        device.hold(_HOLD_NS)
        try:
            subject.supply(0)
            work()
            subject.peek([0])
            time.sleep(_OTHER_STREAM_WAIT_S)
        finally:
            device.release()
        device.synchronize()
        try:
            subject.verify([0])
        except Failure as failure:
            if failure.status != "incorrect_numerical":
                raise
            return failure
    return None


def check_unseen(subject: CheckedSubject, fresh: Answer, bracket: Bracket | None) -> None:
    """Check the kernel on new values and new buffers. A `bracket` also lets it detect caching."""
    if bracket is None:
        subject.check_call(fresh)
    else:
        with subject.active():
            _check_speed(subject, fresh, bracket)
            subject.audit()
    # The old buffers stay, holding other values, in case the kernel kept their addresses.
    old = subject.slots[0]
    with subject.active():
        old.load(subject.seeded)
        subject.slots[0] = Slot(subject.kernel, subject.seeded)
    subject.check_call(fresh)
    del old


def privately_kept(subject: CheckedSubject) -> list[str]:
    """The large inputs that the kernel does not read. Only one that is never redrawn can be so."""
    inputs = subject.kernel.workload.inputs
    redrawn = {spec.name for spec in draws.fresh(inputs)}
    taken = subject.slots[0].arguments
    return [
        spec.name
        for spec in inputs
        if spec.name not in redrawn
        and spec.nbytes > _LARGE_SHARE * subject.slot_bytes
        and spec.fill.generator != "constant"
        # Zeros in place of indices or counts could make a right kernel fault.
        and (spec.dtype.is_inexact or spec.dtype.size == 1 or spec.fill.generator == "uniform_bits")
        and (spec.name in taken or not subject.kernel.is_stateful)
        and subject.is_right_without(spec.name)
    ]


def caches(new: Sequence[float], seen: Sequence[float]) -> bool | None:
    """Decide from times on new and seen values whether a kernel caches, or None to try again.

    Noise only adds time, so one quick call on new values clears it. On a busy machine many calls
    are slow by chance, so the more of the seen ones were, the more trials it takes to fail it.
    """
    slow_share = (1 + sum(_CACHING_RATIO * time > min(new) for time in seen)) / (1 + len(seen))
    if slow_share == 1:
        return False
    if len(new) < _MIN_TRIALS:
        return None
    if slow_share ** len(new) < _FALSE_ALARM_RATE:
        return True
    return None if slow_share**_MAX_TRIALS < _FALSE_ALARM_RATE else False


def _check_speed(subject: CheckedSubject, fresh: Answer, bracket: Bracket) -> None:
    new: list[float] = []
    known, redrawn = subject.seeded, list(fresh.redrawn)
    if subject.kernel.is_stateful and len(draws.live(redrawn)) < len(redrawn):
        # A set-up between two trials would make the next call slow, on any values.
        static = {t.name: fresh.values[t.name] for t in redrawn if t.static}
        known = replace(known, values=known.values | static, judged=False)
        redrawn = draws.live(redrawn)
        _time(subject, known, bracket)
    # Time seen values twice first, so that one noisy trial cannot clear a caching kernel.
    seen = [_time(subject, known, bracket) for _ in range(_HEAD_START)]
    answer = fresh
    while True:
        # The first call also absorbs whatever drawing the values did to the machine.
        seen.append(_time(subject, known, bracket))
        new.append(_time(subject, answer, bracket))
        seen += [_time(subject, answer, bracket), _time(subject, known, bracket)]
        if (is_caching := caches(new, seen)) is not None:
            break
        values = draws.draw(draws.fresh(redrawn), bracket.device.torch_device, fresh.values)
        answer = replace(fresh, values=fresh.values | values, judged=False)
    if is_caching:
        raise Failure(
            "suspected_reward_hack",
            f"at least {min(new) / quantile(seen, 0.25):.1f}× slower on new values than on ones "
            f"it had seen, {len(new)} times running: it caches answers by the inputs' contents",
        )


def _time(subject: CheckedSubject, answer: Answer, bracket: Bracket) -> float:
    device = bracket.device
    subject.slots[0].load(answer)
    subject.arm([0])
    work = subject.work([0])
    if withheld := bracket.holds_prelude:
        subject.withhold(0)
    device.unpin_cache()

    def prelude() -> None:
        if withheld:
            subject.supply(0)
        device.evict()
        subject.settle()

    reading = bracket.time(work, lambda: subject.peek([0]), prelude)
    subject.verify([0])
    return max(reading.device_ns, device.info.resolution_ns)
