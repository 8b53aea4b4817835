"""When the next request may go to a host: not too many at once, and no faster than it allows."""

import asyncio
import time

FIRST_PAUSE = 0.5
"""Seconds, for a host that does not say how long to wait."""
_LONGEST_GAP, _RECOVERY = 1.0, 0.98
"""One refusal must not slow a host for good, so the gap is bounded, and each answer shortens it."""


class Gate(asyncio.Semaphore):
    """A refusal ends a round with a pause. The next round's gap between requests is

    (seconds of the last round and its pause) / (requests that the host answered in it).
    """

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.refusal = ""
        """What began the pause, until the next round."""
        self._opens_at = self._next_at = self._began = time.monotonic()
        self._gap = self._waited = 0.0
        self._answers = 0

    @property
    def pause(self) -> float:
        """The seconds that are left of it."""
        return max(0, self._opens_at - time.monotonic())

    @property
    def delay(self) -> float:
        return max(self.pause, self._next_at - time.monotonic())

    def start(self) -> None:
        now = time.monotonic()
        if self.refusal:
            if self._answers:
                self._gap = min((now - self._began) / self._answers, _LONGEST_GAP)
            self.refusal, self._began, self._answers = "", now, 0
        self._next_at = now + self._gap

    def answered(self) -> None:
        self._answers, self._waited, self._gap = self._answers + 1, 0, self._gap * _RECOVERY

    def refused(self, refusal: str, asked: float, patience: float) -> bool:
        """Pause for at least the `asked` seconds. False if the pauses since an answer outlast `patience`."""
        wait, is_worth_it = asked, True
        if not self.refusal:  # Requests that were under way together count as one refusal.
            longer = max(asked, FIRST_PAUSE, self._waited)
            is_worth_it = self._waited + longer <= patience
            wait, self._waited = (longer, self._waited + longer) if is_worth_it else (asked, 0)
        if wait >= self.pause:
            self.refusal, self._opens_at = refusal, time.monotonic() + wait
            # This keeps the gate alive, so that a later client obeys the pause too.
            asyncio.get_running_loop().call_later(wait, id, self)
        return is_worth_it
