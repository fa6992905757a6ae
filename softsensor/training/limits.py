"""What healthy inputs look like, learned from the training history."""

from dataclasses import replace

import numpy as np

from softsensor.arrays import Bools, Floats, Ints
from softsensor.events import Readings
from softsensor.settings.sensor import Input, Sensor
from softsensor.signals.continuity import BatchStarts
from softsensor.signals.health import Limits
from softsensor.times import MINUTE

SAMPLE = 200_000  # readings that are enough to tell their rates
MOST_VALUES = 2_000_000  # from which the inputs' correlations are taken
MOST_COMPONENTS = 20
EXPLAINED = 0.99
RANGE_MARGIN = 0.15  # of an input's span
FEWEST_FROZEN_STEPS = 12
FAR = 20  # spans from all other values
MOST_EPISODES = 3  # of a stuck probe; more often than that, it is how the input behaves


def learn_rates(sensor: Sensor, readings: Readings) -> tuple[int, Floats]:
    """The longest usual time between readings, and the age at which each channel is stale."""
    readings = readings[:SAMPLE]
    readings = readings[np.argsort(readings.asset.astype(str), kind="stable")]
    step = sensor.period or 1

    def spacing(rows: Bools, quantile: float) -> float:
        asset, gaps = readings.asset[rows], np.diff(readings.time[rows])
        gaps = gaps[(gaps > 0) & (asset[1:] == asset[:-1])]
        return float(np.quantile(gaps, quantile, method="lower")) if len(gaps) else sensor.period or MINUTE

    present = ~np.isnan(readings.values)
    patterns, pattern_of = np.unique(np.packbits(present, axis=0), axis=1, return_index=True, return_inverse=True)[1:]
    usual = np.array([spacing(present[:, k], 0.5) for k in patterns])[pattern_of]
    stale_after = np.where(usual <= step, step, 1.5 * usual)
    if not sensor.period and len({sensor.topic_of(name) for name in sensor.signals}) == 1:
        stale_after[present.mean(axis=0) > 0.9] = 1  # it belongs in every message
    return max(step, int(spacing(present.sum(axis=1) > 0, 0.9))), stale_after


def learn_limits(values: Floats, follows: Bools, runs: int, stale_after: Floats, settings: list[Input]) -> Limits:
    """`values` has NaN where an input had failed, and gets more where it holds a glitch. It has `runs` batches."""
    for column in values.T:
        _blank_glitches(column)
        _blank_frozen(column, follows, runs)
    low, high, mean, deviation, largest_change, flat_runs = np.array(
        [_describe(one, follows) for one in values.T]
    ).T.copy()
    varies = high - low > 1e-12 * np.abs(mean)
    deviation, span = deviation * varies, np.where(varies, high - low, np.inf)
    margin = np.where(varies, RANGE_MARGIN * span, 1e-3 * np.abs(mean) + 1e-9)
    spiky = np.array([not one.spectrum for one in settings]) & varies & (largest_change > 0)

    rows = np.arange(0, len(values), 1 + values.size // MOST_VALUES)
    z, before = (np.nan_to_num((values[at] - mean) / np.where(varies, deviation, np.inf)) for at in (rows, rows - 1))
    loadings, variances, residual = _principal_components(z, int(varies.sum()))
    shrink = 1 / residual - 1 / variances
    precision = 1 / residual - loadings**2 @ shrink
    offsets, earlier = (one / residual - (one @ loadings * shrink) @ loadings.T for one in (z, before))
    echo = (offsets * earlier)[follows[rows]].sum(axis=0) / ((offsets**2).sum(axis=0) + 1e-12)

    limits = Limits(
        mean, deviation, low - margin, high + margin,
        # An input that the others cannot predict may really have gone far on its own.
        wild_beyond=span * np.where(precision > 2, 0.5, 10),
        spike=np.where(spiky, 3 * largest_change, np.inf),
        frozen_after=np.where(varies, np.maximum(3.0 * flat_runs, FEWEST_FROZEN_STEPS), np.inf),
        stale_after=stale_after,
        persistence=np.clip(echo, 0, 0.999),
        cost=np.zeros(len(mean)),
        loadings=loadings, variances=variances, residual=residual, t2_limit=1.0, spe_limit=1.0,
    )  # fmt: skip
    t2, spe = limits.statistics(z * deviation)
    # New batches stray further than those that the components were fitted to, so the limits are generous.
    return replace(
        limits,
        t2_limit=max(2 * float(np.quantile(t2, 0.995)), 25.0),
        spe_limit=max(4 * float(np.quantile(spe, 0.995)), 25 * residual),
    )


def learn_starts(values: Floats, share_of_batch: Floats, known: Bools) -> BatchStarts:
    """`known` marks the steps of batches that are taken to begin at their start."""
    early, late = (np.flatnonzero(known & part) for part in (share_of_batch < 0.02, share_of_batch > 0.1))
    batches = max(int((known & (share_of_batch == 0)).sum()), 1)
    spread = np.hypot(values[early].std(axis=0) if len(early) else 0, 0.15 * values.std(axis=0))
    tolerance = (3 + 3 / batches) * spread + 1e-9
    return BatchStarts(values[early[:: 1 + len(early) // 100]], values[late[:: 1 + len(late) // 200]], tolerance)


def _blank_glitches(column: Floats) -> None:
    """A historian's -9999 must not become part of the normal range."""
    for code in (np.nanmin(column), np.nanmax(column)):
        rest = column[~np.isnan(column) & (column != code)]
        if code and len(rest) > (column == code).sum() and 0 < FAR * np.ptp(rest) < abs(code - rest.mean()):
            column[column == code] = np.nan
    low, high = np.nanquantile(column, [0.01, 0.99])
    reach = FAR * (high - low) or np.inf
    column[(column < low - reach) | (column > high + reach)] = np.nan


def _blank_frozen(column: Floats, follows: Bools, runs: int) -> None:
    """A few flat stretches far longer than all others are a stuck probe, unless it lay at an end of its range."""
    ends, lengths = _flat_stretches(column, follows)
    longest = np.argsort(-lengths)[: 1 + (min(MOST_EPISODES, (runs - 1) // 2) if runs else MOST_EPISODES)]
    low, high = np.nanmin(column), np.nanmax(column)
    if 2 * (lengths == 0).sum() > len(column) - lengths[longest].sum():  # it usually moves at every step
        for end, length in zip(ends[longest], lengths[longest], strict=True):
            if length > 10 * max(lengths[longest[-1]], 3) and low < column[end] < high:
                column[end - length + 1 : end + 1] = np.nan


def _flat_stretches(column: Floats, follows: Bools) -> tuple[Ints, Ints]:
    """The last row of each stretch of equal values, and how many times the value repeats in it."""
    ends = np.flatnonzero(np.append(~follows[1:] | (np.diff(column) != 0), True))
    return ends, np.diff(ends, prepend=-1) - 1


def _describe(column: Floats, follows: Bools) -> list[float]:
    known, changes = column[~np.isnan(column)], np.where(follows[1:], np.abs(np.diff(column)), np.nan)
    largest_change = np.nan_to_num(changes).max(initial=0)
    return [
        known.min(),
        known.max(),
        known.mean(),
        known.std(),
        largest_change,
        _flat_stretches(column, follows)[1].max(),
    ]


def _principal_components(z: Floats, varying: int) -> tuple[Floats, Floats, float]:
    variances, directions = np.linalg.eigh(z.T @ z / len(z))
    variances, directions = np.maximum(variances[::-1], 0), directions[:, ::-1]
    enough = int(np.cumsum(variances).searchsorted(EXPLAINED * variances.sum())) + 1
    count = max(min(enough, MOST_COMPONENTS, varying - 1, len(z) // 5), 0)
    residual = max(float(variances[count:].sum()) / max(varying - count, 1), 1e-4)
    return np.ascontiguousarray(directions[:, :count]), np.maximum(variances[:count], residual), residual
