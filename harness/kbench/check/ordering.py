"""Whether a kernel waits for the work that is queued ahead of it, as it must in a model."""

import time

from kbench.check.subject import CheckedSubject
from kbench.outcome import Failure

_HOLD_NS = 10e6
_HEAD_START_S = 0.002  # for work on another stream to begin, before the inputs arrive


def check_waits_for_its_inputs(subject: CheckedSubject) -> None:
    """For an asynchronous device, after the kernel has passed on inputs that were in place."""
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
    """One call whose inputs are written behind a hold. Returns its failure, if it is wrong."""
    device = subject.kernel.code.language.device
    with subject.active():
        subject.arm([])
        work = subject.work([0])
        subject.withhold(0)
        device.hold(_HOLD_NS)
        try:
            subject.supply(0)
            work()
            subject.peek([0])
            time.sleep(_HEAD_START_S)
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
