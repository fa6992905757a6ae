"""The past that the engine needs but does not hold: published steps, and the lab ledger."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from softsensor.arrays import Ints, Texts
from softsensor.correction.ledger import Entry
from softsensor.events import Estimates


class History(Protocol):
    """One sensor's past. Whatever was added must show at once in what is read."""

    def add(self, estimates: Estimates) -> None: ...

    def steps(self, asset: str, start: int, end: int) -> list[Estimates]:
        """The asset's estimates from `start` to `end` inclusive, in time order. No piece is empty or mixes recipes."""

    def enter(self, entry: Entry) -> None:
        """Add an entry to the ledger, or replace the one with its asset and number."""

    def ledger(self, asset: str, drawn: int | None = None) -> list[Entry]:
        """The asset's entries by number: all of them, or those drawn at one time."""


def numbered(assets: Texts) -> tuple[dict[str, int], Ints]:
    """A slot for each name, in order of appearance, and each row's slot."""
    names = assets.tolist()
    slots = {name: slot for slot, name in enumerate(dict.fromkeys(names))}
    return slots, np.fromiter(map(slots.__getitem__, names), np.int64, len(names))


def by_asset(slots: Ints) -> Iterator[tuple[int, Ints]]:
    """Each slot, with its rows in their order."""
    order = np.argsort(slots, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(slots[order])) + 1) if len(order) else ():
        yield int(slots[rows[0]]), rows


class MemoryHistory:
    """For replay and notebooks. It keeps steps for as long as a lab result may still need them."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._steps: defaultdict[str, deque[tuple[int, int, Estimates, Ints]]] = defaultdict(deque)
        self._ledgers: defaultdict[str, dict[int, Entry]] = defaultdict(dict)
        self._numbers: dict[tuple[str, int], set[int]] = {}

    def add(self, estimates: Estimates) -> None:
        for _, rows in by_asset(numbered(estimates.asset)[1]):
            pieces = self._steps[estimates.asset[rows[0]]]
            pieces.append((int(estimates.time[rows[0]]), int(estimates.time[rows[-1]]), estimates, rows))
            while pieces[0][1] < pieces[-1][0] - self._keep:
                pieces.popleft()

    def steps(self, asset: str, start: int, end: int) -> list[Estimates]:
        found = []
        for first, last, estimates, rows in reversed(self._steps.get(asset, ())):
            if last < start:
                break
            if first <= end:
                times = estimates.time[rows]
                found.append(estimates[rows[(start <= times) & (times <= end)]])
        return [piece for piece in reversed(found) if len(piece)]

    def enter(self, entry: Entry) -> None:
        self._ledgers[entry.asset][entry.number] = entry
        self._numbers.setdefault((entry.asset, entry.drawn), set()).add(entry.number)

    def ledger(self, asset: str, drawn: int | None = None) -> list[Entry]:
        entries = self._ledgers[asset]
        return [entries[n] for n in sorted(entries if drawn is None else self._numbers.get((asset, drawn), ()))]
