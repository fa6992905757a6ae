"""Running hours until the estimate reaches a limit: a tool's remaining life, or the time to a titre.

The rate is the slope of a line through the batch's estimates, weighted toward their latest third. The cautious
bound starts from the interval's near end and goes at the faster of that rate and the batch's average, with a margin,
because wear speeds up toward the end.
"""

import numpy as np

from softsensor.arrays import Floats, Ints, PerAsset, Records, kernel, record
from softsensor.events import Estimates
from softsensor.times import NEVER

FEWEST_STEPS = 5
LONGEST_MEMORY = 2000  # steps
MARGIN = 1.5

_TREND = record(batch_start=NEVER, steps=0, hours=0.0, first=0.0, t=0.0, y=0.0, tt=0.0, ty=0.0)


class Remaining:
    def __init__(self, limit: float | None, early: float) -> None:
        self._limit, self._sign = limit, -1.0 if limit is not None and limit < early else 1.0
        self.state = PerAsset(_TREND)

    def __call__(self, out: Estimates, slots: Ints, elapsed: Floats) -> None:
        if self._limit is not None:
            near = out.upper if self._sign > 0 else out.lower
            _extrapolate(
                self.state.rows, slots, out.batch_start, elapsed, self._sign * out.value, self._sign * near,
                self._sign * self._limit, out.remaining, out.remaining_lower,
            )  # fmt: skip


@kernel
def _extrapolate(
    trends: Records, slots: Ints, batch_starts: Ints, elapsed: Floats, values: Floats, near: Floats, limit: float,
    remaining: Floats, cautious: Floats,
) -> None:  # fmt: skip
    for i in range(len(slots)):
        trend, value = trends[slots[i]], values[i]
        if trend["batch_start"] != batch_starts[i]:
            trend["batch_start"], trend["steps"] = batch_starts[i], 0
        trend["hours"] += elapsed[i]
        if np.isnan(value):
            continue
        if trend["steps"] == 0:
            trend["hours"], trend["first"] = 0.0, value
        trend["steps"] += 1
        share = max(1 / min(trend["steps"], FEWEST_STEPS + trend["steps"] / 6), 1 / LONGEST_MEMORY)
        later, higher = trend["hours"] - trend["t"], value - trend["y"]
        trend["t"] += share * later
        trend["y"] += share * higher
        trend["tt"] = (1 - share) * (trend["tt"] + share * later**2)
        trend["ty"] = (1 - share) * (trend["ty"] + share * later * higher)
        rate, average = trend["ty"] / trend["tt"], (value - trend["first"]) / trend["hours"]
        if value >= limit:
            remaining[i], cautious[i] = 0.0, 0.0
        elif trend["steps"] >= FEWEST_STEPS:
            if rate > 0:
                remaining[i] = (limit - value) / rate
            if max(rate, average) > 0 and not np.isnan(near[i]):
                cautious[i] = max(limit - near[i], 0.0) / (MARGIN * max(rate, average))
