"""Tunes the bias correction by replaying held-out errors, with results as late and sparse as they will be live."""

from dataclasses import dataclass, replace

import numpy as np

from softsensor.arrays import Floats
from softsensor.correction.filter import CONSTANT, OUTPUTS, RESULT, TIME, BiasFilter
from softsensor.correction.scoring import NINETY_PERCENT
from softsensor.engine.history import by_asset
from softsensor.training.paired import Paired
from softsensor.training.samples import Fit


@dataclass(frozen=True)
class Correction:
    filters: dict[str, BiasFilter]  # for each `bias.kind`
    corrected: Floats  # each sample's held-out estimate under the configured kind
    last_lab: Floats  # what holding the last result would have said for it
    notes: list[str]


def _level(variance: float, memory: float, noise: float, gain: float = np.nan) -> BiasFilter:
    return BiasFilter(np.array([CONSTANT]), np.array([variance]), np.array([memory]), np.array([True]), noise, gain)


def tune_bias(paired: Paired, fit: Fit) -> Correction:
    steps, lab, y = paired.steps[paired.drawn], paired.sensor.lab, paired.y[:, 0]
    known = np.isfinite(fit.held_out).all(axis=1)
    if known.sum() < 3:
        kinds = {"none": 0.0, "ewma": 0.5, "auto": 0.5, "kalman": np.nan}
        filters = {kind: _level(0.5, 100.0 * paired.period, 0.5, gain) for kind, gain in kinds.items()}
        return Correction(filters, np.full(len(y), np.nan), np.full(len(y), np.nan), [])
    table = np.column_stack([steps.time, steps.batch_start, np.ones(len(y)), y, fit.held_out])
    assets = [np.flatnonzero(known)[rows] for _, rows in by_asset(steps.slot[known])]
    delay = lab.delay or int(np.median(paired.reported - steps.time))
    fed = np.diff(table[:, TIME] // (lab.every or 1), prepend=-1) != 0

    def backtest(bias: BiasFilter, table: Floats = table) -> Floats:
        out = np.full((len(y), 2), np.nan)
        for rows in assets:
            out[rows] = bias.backtest(table[rows], fed[rows], delay)
        return out

    residuals = table[:, RESULT] - table[:, OUTPUTS]
    variance = float(np.nanmean(residuals[known] ** 2)) + 1e-12
    spacing = max(float(np.median(np.abs(np.diff(table[fed, TIME], prepend=0)))), paired.period)

    def error(bias: BiasFilter) -> float:
        return float(np.nanmean((residuals - backtest(bias)[:, 0]) ** 2))

    def calibrated(bias: BiasFilter) -> BiasFilter:
        out = backtest(bias)
        misses = np.abs(residuals - out[:, 0]) / np.sqrt(out[:, 1])
        factor = max(float(np.nanquantile(misses, 0.9)) / NINETY_PERCENT, 1e-3) ** 2
        return replace(bias, variance=bias.variance * factor, noise=bias.noise * factor)

    shares, memories = (0.3, 0.6, 0.9, 0.99), (1, 3, 10, 30, 100)
    kalman = min((_level(s * variance, m * spacing, (1 - s) * variance) for s in shares for m in memories), key=error)
    ewma = min((replace(kalman, gain=weight) for weight in (0.1, 0.3, 0.5, 0.7, 0.9)), key=error)
    filters = {"none": replace(kalman, gain=0.0), "ewma": ewma, "kalman": kalman}
    best = min(filters, key=lambda kind: error(filters[kind]))
    filters = {kind: calibrated(bias) for kind, bias in (filters | {"auto": filters[best]}).items()}

    bias = filters[paired.sensor.bias.kind]
    corrected = fit.held_out[:, 0] + backtest(replace(bias, gain=paired.sensor.bias.weight or bias.gain))[:, 0]
    flat = np.column_stack([table[:, :OUTPUTS], np.full(len(y), y.mean())])
    last_lab = y.mean() + backtest(replace(kalman, gain=1.0), flat)[:, 0]
    return Correction(filters, corrected, last_lab, [f"The best bias correction in a replay of history is {best}."])
