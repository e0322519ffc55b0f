"""A crash that harms nothing but its own process."""

import ctypes
import resource


def crash() -> None:
    """On the host: a fault on the device would show in the logs of a shared machine."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)
