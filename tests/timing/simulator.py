"""An asynchronous device on a made-up clock, so that the true time of every kernel is known."""

import contextlib
import heapq
import itertools
import random
from collections import deque

from kbench.plugins import Device, DeviceInfo, Telemetry

US = 1e3
MS = 1e6
LAUNCH_NS = 5 * US  # of host time, for each launch
LATENCY_NS = 3 * US  # from a launch to an idle device's start
RESOLUTION_NS = 500
CACHE_BYTES = 40 << 20
QUEUE_DEPTH = 100  # a launch past this many blocks the host
DEFAULT_MHZ = 2000


class Stream:
    def __init__(self):
        self.idle_at = 0.0

    def wait_for(self, other):
        self.idle_at = max(self.idle_at, other.idle_at)


class Simulator(Device):
    asynchronous = True

    def __init__(self, *, captures=True, seed=0):
        info = DeviceInfo(
            vendor="none",
            product="simulator",
            architecture="none",
            resolution_ns=RESOLUTION_NS,
            cache_bytes=CACHE_BYTES,
        )
        super().__init__(0, info)
        self.now = 0.0
        self.random = random.Random(seed)
        self.cache = {}  # slot: bytes, the least recently used first
        self.pinned = set()  # slots that eviction leaves in the cache
        self.throttled_until = 0.0
        self.throttled_mhz = DEFAULT_MHZ // 2
        self.processes = 1
        self.log = []
        self.main, self.side = Stream(), Stream()
        self.evicts_until = 0.0
        self._current = self.main
        self._captures = captures
        self._queued = deque()
        self._graph = None
        self._effects = []
        self._order = itertools.count()
        self._was_throttled = False

    def clock(self):
        return self.now

    def sleep(self, seconds):
        self.log.append(f"sleep {seconds * 1e3:g} ms")
        self.now += seconds * 1e9

    def current_stream(self):
        return self._current

    def use_stream(self, stream):
        self._current = stream

    def launch(self, duration, effect=None, stream=None):
        """`duration` gives the kernel's time. `effect` is what it has done to memory by its end."""
        if self._graph is not None:
            self._graph.append(duration)
            return
        stream = stream or self._current
        self.now += LAUNCH_NS
        while self._queued and (self._queued[0] <= self.now or len(self._queued) >= QUEUE_DEPTH):
            self.now = max(self.now, self._queued.popleft())
        start = max(self.now + LATENCY_NS, stream.idle_at)
        throttled = start < self.throttled_until
        self._was_throttled |= throttled
        stream.idle_at = start + duration() * (DEFAULT_MHZ / self.throttled_mhz if throttled else 1)
        self._queued.append(stream.idle_at)
        if effect:
            heapq.heappush(self._effects, (stream.idle_at, next(self._order), effect))

    def touch(self, slot, nbytes):
        """Whether the slot was in the cache."""
        hit = self.cache.pop(slot, None) is not None
        self.cache[slot] = nbytes
        while sum(self.cache.values()) > CACHE_BYTES:
            del self.cache[next(iter(self.cache))]
        return hit

    def record(self):
        self.launch(lambda: 0, stream=self.main)
        return self.main.idle_at

    def elapsed_ns(self, start, stop):
        assert self.fired(stop), "an event was read before it fired"
        return (stop // RESOLUTION_NS - start // RESOLUTION_NS) * RESOLUTION_NS

    def fired(self, event):
        return event <= self.now

    def synchronize(self):
        if self._graph is not None:
            raise RuntimeError("cannot synchronise in a capture")
        while self._effects:
            heapq.heappop(self._effects)[2]()
        idle_at = max(self.main.idle_at, self.side.idle_at)
        self.now = max(self.now, idle_at) + 2 * US + self.random.random() * US

    def hold(self, duration_ns):
        self.log.append("hold")
        self.launch(lambda: duration_ns)

    def unpin_cache(self):
        self.pinned.clear()

    def evict(self):
        self.log.append("evict")
        self.cache = {slot: nbytes for slot, nbytes in self.cache.items() if slot in self.pinned}
        self.launch(lambda: 40 * US)
        self.evicts_until = self._current.idle_at

    def fill(self, nbytes):
        self.log.append(f"fill {nbytes >> 20} MiB")
        self.launch(lambda: self.cache.clear() or 100 * US)

    def capture(self, work):
        if not self._captures:
            return None
        self._graph = graph = []
        try:
            work()
        except RuntimeError:
            return None
        finally:
            self._graph = None
        return lambda: self.launch(lambda: sum(duration() for duration in graph))

    def telemetry(self):
        throttled, self._was_throttled = self._was_throttled, False
        return Telemetry(
            throttled=throttled,
            processes=self.processes,
            clock_mhz=self.throttled_mhz if throttled else DEFAULT_MHZ,
            default_clock_mhz=DEFAULT_MHZ,
        )


class Known:
    """A `Subject` whose call takes `true_ns` from memory, and half of that from the cache."""

    unbatchable = None
    shares_outputs = False
    pins = False  # its lines outlast an eviction
    prefetches = False  # on a side stream, as soon as it is called

    def __init__(self, device, true_ns, *, python_ns=0, noise=0, syncs=False, slot_bytes=8 << 20):
        self.device = device
        self.true_ns = true_ns
        self.python_ns = python_ns
        self.noise = noise
        self.syncs = syncs
        self.slot_bytes = slot_bytes
        self.drift = lambda now: 1.0
        self.calls = 0

    def _call(self, slot):
        device = self.device

        def duration():
            warm = device.touch((id(self), slot), self.slot_bytes)
            if self.pins:
                device.pinned.add((id(self), slot))
            midway = device.now + self.true_ns * self.drift(device.now) / 2
            factor = device.random.lognormvariate(0, self.noise) * self.drift(midway)
            return self.true_ns * factor * (0.5 if warm else 1)

        self.calls += 1
        device.log.append("call")
        device.now += self.python_ns
        if self.syncs:
            device.synchronize()
        if self.prefetches and device.now > device.evicts_until:
            device.touch((id(self), slot), self.slot_bytes)
        device.launch(duration)

    def work(self, order):
        return lambda: [self._call(slot) for slot in order]

    def capture(self, order):
        return self.device.capture(self.work(order))

    def arm(self, indices):
        self.device.log.append("restore")

    def withhold(self, index):
        self.device.log.append("spoil")
        self.device.synchronize()

    def supply(self, index):
        self.device.log.append("load")
        self.device.launch(lambda: self._read(index))

    def verify(self, indices, *, keep=False):
        self.device.log.append("verify")
        for slot in indices:  # checks take time, and read the buffers
            self.device.launch(lambda slot=slot: self._read(slot))
        self.device.synchronize()

    def _read(self, slot):
        self.device.touch((id(self), slot), self.slot_bytes)
        return 20 * US

    def active(self):
        return contextlib.nullcontext()

    def grow(self, count):
        pass

    def settle(self):
        pass

    def peek(self, indices):
        pass

    def audit(self):
        pass
