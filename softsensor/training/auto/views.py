"""Ways to look at a signal's past: windows, smoothings, totals, and its own dead time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from softsensor.arrays import Floats, Ints
from softsensor.times import format_duration
from softsensor.training.kinds.bases import moments
from softsensor.training.paired import Paired

USUAL_HORIZON, LONGEST_HORIZON = 64, 1000  # steps that lags reach back
RUN_IN_HORIZONS = 25  # estimates are uncertain until the longest lag has filled, so it must be short beside a run
WINDOWS, SMOOTHINGS = 12, 5
BEYOND_CHANCE = 4.5  # standard errors of a correlation


@dataclass(frozen=True)
class View:
    formula: str  # with {} for the signal
    words: str


class Past:
    def __init__(self, paired: Paired, every: float) -> None:
        self._paired, self._run = paired, float(np.median(np.bincount(paired.run)[paired.run]))
        reach = np.clip(every / paired.period, USUAL_HORIZON, LONGEST_HORIZON)
        self._horizon = max(int(min(self._run / RUN_IN_HORIZONS, reach)), 1)

    def views(self) -> list[View]:
        """Those that are tried on every signal."""
        if self._paired.sensor.batch:
            longest = min(self._run / 3, 10 * LONGEST_HORIZON)
            views = [View("total({})", "through its total"), View("batch_mean({})", "through its mean over the batch")]
        else:
            longest = min(self._run / 10, 5 * self._horizon)
            # Windows that tile the past, and widen with distance.
            edges = np.unique(np.geomspace(1, self._horizon, WINDOWS + 1).round().astype(int)).tolist()
            views = [self._window(lag, end - lag) for lag, end in pairwise(edges)]
        count = min(SMOOTHINGS, round(np.log(longest) / np.log(3))) if longest >= 3 else 0
        smoothings = np.geomspace(3, longest, count).round().astype(int).tolist()
        return views + [View(f"smooth({{}}, {n})", f"smoothed over about {self._time(n)}") for n in smoothings]

    def dead_times(self, signals: list[str], steps: Ints, y: Floats) -> list[View | None]:
        """For each signal, the lag at which the results follow it, if that is so exact that a window would blur it.

        Changes from one result to the next are compared, since levels that drift correlate at every lag.
        """
        run = self._paired.run
        values = self._paired.features(signals, np.arange(len(run)))[1][:, : len(signals)]
        starts, within = run.searchsorted(run[steps]), np.diff(run[steps]) == 0
        if not within.any():
            return [None] * len(signals)

        def changes(table: Floats) -> Floats:
            table = np.nan_to_num(np.diff(table, axis=0)[within])
            mean, gain = moments(table)
            return np.asarray((table - mean) * gain)

        target = changes(y[:, None])[:, 0] / np.sqrt(within.sum())
        strength = np.abs([target @ changes(values[np.maximum(steps - lag, starts)]) for lag in range(self._horizon)])
        lags = [_sharp_peak(own) for own in strength.T]
        return [self._window(lag, 1) if lag else None for lag in lags]

    def _window(self, lag: int, width: int) -> View:
        if width == 1:
            return View(f"lag({{}}, {lag})", f"as it was {self._time(lag)} earlier")
        words = f"as it was {self._time(lag)} to {self._time(lag + width - 1)} earlier"
        return View(f"lag(mean({{}}, {width}), {lag})", words)

    def _time(self, steps: int) -> str:
        return format_duration(steps * self._paired.period) if self._paired.sensor.period else f"{steps} steps"


def _sharp_peak(strength: Floats) -> int:
    lag = int(strength.argmax())
    around = strength[lag - lag // 4 : lag + lag // 4 + 1].mean()
    return lag if strength[lag] > max(BEYOND_CHANCE, 1.15 * around, strength[0] + BEYOND_CHANCE / 2) else 0
