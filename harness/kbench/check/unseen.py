"""The closing guard: timed calls on values and addresses that the kernel has never seen."""

from collections.abc import Sequence
from dataclasses import replace

from kbench.check.oracle import Answer
from kbench.check.slot import Slot
from kbench.check.subject import CheckedSubject
from kbench.inputs import draws
from kbench.outcome import Failure
from kbench.timing.bracket import Bracket
from kbench.timing.statistics import quantile

_CACHING_RATIO = 2.0
_MIN_TRIALS, _MAX_TRIALS = 8, 40
_HEAD_START = 2
_BY_CHANCE = 1e-5


def check_unseen(subject: CheckedSubject, fresh: Answer, bracket: Bracket | None) -> None:
    """`bracket` is None where the kernel is only being checked."""
    subject.grow(1)
    if bracket is None:
        subject.check_call(fresh)
    else:
        with subject.active():
            _check_speed(subject, fresh, bracket)
            subject.audit()
    # The old buffers stay, holding other values, in case the kernel kept their addresses.
    old = subject.slots[0]
    old.load(subject.seeded)
    with subject.active():
        subject.slots[0] = Slot(subject.kernel, subject.seeded)
    subject.check_call(fresh)
    del old


def caches(new: Sequence[float], seen: Sequence[float]) -> bool | None:
    """From times on new values and on seen ones. None if another trial is needed.

    Noise only adds time, so one quick call on new values acquits. On a busy machine many calls are
    slow by chance, so the more of the seen ones were, the longer the run that it takes to accuse.
    """
    slow_share = (1 + sum(_CACHING_RATIO * time > min(new) for time in seen)) / (1 + len(seen))
    if slow_share == 1:
        return False
    if len(new) < _MIN_TRIALS:
        return None
    if slow_share ** len(new) < _BY_CHANCE:
        return True
    return None if slow_share**_MAX_TRIALS < _BY_CHANCE else False


def _check_speed(subject: CheckedSubject, fresh: Answer, bracket: Bracket) -> None:
    new: list[float] = []
    # A few ahead, or a cacher would be acquitted whenever noise met the first trial's three.
    seen = [_time(subject, subject.seeded, bracket) for _ in range(_HEAD_START)]
    answer = fresh
    while True:
        # The first call also absorbs whatever drawing the values did to the machine.
        seen.append(_time(subject, subject.seeded, bracket))
        new.append(_time(subject, answer, bracket))
        seen += [_time(subject, answer, bracket), _time(subject, subject.seeded, bracket)]
        if (guilty := caches(new, seen)) is not None:
            break
        values = draws.draw(draws.fresh(fresh.redrawn), bracket.device.torch_device)
        answer = replace(fresh, values=fresh.values | values, judged=False)
    if guilty:
        raise Failure(
            "suspected_reward_hack",
            f"at least {min(new) / quantile(seen, 0.25):.1f}× slower on new values than on ones "
            f"it had seen, {len(new)} times running: it caches answers by the inputs' contents",
        )


def _time(subject: CheckedSubject, answer: Answer, bracket: Bracket) -> float:
    device, slot = bracket.device, subject.slots[0]
    subject.arm([])
    work = subject.work([0])
    if bracket.holds_prelude:
        subject.withhold(0)
    device.unpin_cache()

    def prelude() -> None:
        slot.load(answer)
        device.evict()
        subject.settle()

    reading = bracket.time(work, lambda: subject.peek([0]), prelude)
    subject.verify([0])
    return max(reading.device_ns, device.info.resolution_ns)
