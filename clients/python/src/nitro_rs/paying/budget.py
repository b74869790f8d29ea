"""The total that all requests may pay."""

import threading
from concurrent.futures import Future

from ..io import Io
from .limits import check_amount


class Budget:
    """Each payment reserves its share first, so concurrent ones cannot overspend."""

    def __init__(self, limit: int) -> None:
        check_amount("budget", limit)
        self.limit = limit
        self.paid = 0
        self._reserved = 0
        self._waiting: list[Future[None]] = []
        self._lock = threading.Lock()

    async def reserve(self, wanted: int, io: Io) -> int:
        """Sets aside `wanted`, or what is left. The caller must `settle` it."""
        while True:
            with self._lock:
                free = max(self.limit - self.paid - self._reserved, 0)
                if free >= wanted or not self._reserved:
                    share = min(wanted, free)
                    self._reserved += share
                    return share
                # Most payments are far less than they reserve, so waiting for them may make room.
                settled: Future[None] = Future()
                self._waiting.append(settled)
            await io.wait(settled)

    def settle(self, share: int, paid: int) -> None:
        with self._lock:
            self._reserved -= share
            self.paid += paid
            waiting, self._waiting = self._waiting, []
        for settled in waiting:
            if settled.set_running_or_notify_cancel():
                settled.set_result(None)
