"""A broker does not say how many messages it sends ahead of our acknowledgements, so we watch for a ceiling."""

import time

NARROW = range(10, 101)  # brokers' defaults lie here; a steady trickle has a lower ceiling of its own
PROMPT = 0.01  # seconds within which a broker that has more to send refills the window


class Window:
    def __init__(self, asked: bool) -> None:
        """`asked` says that we asked for a wide one, which MQTT 5 allows and some brokers still cap."""
        self._narrowest = NARROW.start if asked else 1
        self.size = 0  # the most that we have owed
        self._taken = self._acknowledged = self._judged = time.monotonic()
        self._full_for = 0.0

    def taken(self, owed: int) -> bool:
        """Note a block. Returns whether the broker may be unable to send more until it is acknowledged."""
        now, self.size = time.monotonic(), max(self.size, owed)
        if owed == self.size and owed in NARROW and now - self._acknowledged < PROMPT:
            self._full_for += now - self._taken
        self._taken = now
        return self.size >= self._narrowest and (owed == self.size or self.size <= min(2 * owed, NARROW[-1]))

    def acknowledged(self) -> None:
        self._acknowledged = time.monotonic()

    def is_the_limit(self) -> bool:
        """Whether one full window has followed another for most of the time since the last call."""
        now = time.monotonic()
        limiting = 2 * self._full_for > now - self._judged
        self._full_for, self._judged = 0, now
        return limiting
