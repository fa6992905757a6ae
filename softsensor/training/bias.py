"""Tunes the bias correction by replaying held-out errors, with results as late and sparse as they will be live."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from softsensor.arrays import Floats
from softsensor.correction.filter import AGE, CONSTANT, OUTPUTS, RESULT, BiasFilter
from softsensor.correction.scoring import NINETY_PERCENT
from softsensor.models.blend import Blend
from softsensor.training.paired import Paired
from softsensor.training.rehearsal import Rehearsal
from softsensor.training.samples import Fit

K = dict(sd=1.7, nu=0, trend=0.1, dis=0.3, cal=0, it=10)
MOST_RESULTS = 2500  # the latest ones, on which the filter is tuned
RESULTS_PER_INTERVAL = 6
FEWEST_RESULTS = 3
EWMA_WEIGHTS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
CLEARLY_BETTER = 0.9  # the share of the Kalman filter's squared error that a simpler correction must get below


@dataclass(frozen=True)
class Correction:
    filters: dict[str, BiasFilter]  # for each `bias.kind`
    corrected: Floats  # each sample's held-out estimate under the configured kind
    last_lab: Floats  # what holding the last result would have said for it
    notes: list[str]


def tune_bias(paired: Paired, fit: Fit) -> Correction:
    known = np.isfinite(fit.held_out).all(axis=1)
    corrected, last_lab = np.full((2, len(known)), np.nan)
    if known.sum() < FEWEST_RESULTS:
        kinds = {"none": 0.0, "ewma": 0.5, "auto": 0.5, "kalman": np.nan}
        filters = {kind: _level(0.5, 100.0 * paired.period, 0.5, gain) for kind, gain in kinds.items()}
        return Correction(filters, corrected, last_lab, [])

    whole, outputs = Rehearsal.of(paired)[known], fit.held_out[known]
    members = len(fit.model.members) if isinstance(fit.model, Blend) else 0
    replay = Replay(whole, outputs if members else outputs[:, :1])
    level = replay.level()
    filters = {
        "kalman": replay.kalman(members),
        "ewma": min((replace(level, gain=weight) for weight in EWMA_WEIGHTS), key=replay.error),
        "none": replace(level, gain=0.0),
    }
    errors = {kind: replay.error(bias) for kind, bias in filters.items()}
    best = min(errors, key=lambda kind: errors[kind] * (CLEARLY_BETTER if kind == "kalman" else 1))
    filters = {kind: replay.calibrated(bias) for kind, bias in filters.items()}
    filters["auto"] = filters[best]

    settings, usual = paired.sensor.bias, np.full(len(whole.y), whole.y.mean())
    configured = replace(filters[settings.kind], gain=settings.weight or filters[settings.kind].gain)
    corrected[known] = outputs[:, 0] + whole.play(configured, whole.table(outputs))[0][0]
    last_lab[known] = usual + whole.play(replace(level, gain=1.0), whole.table(usual))[0][0]
    return Correction(filters, corrected, last_lab, [_note(errors, filters["ewma"].gain, best, settings.kind)])


class Replay:
    """Tries filters on a model's held-out outputs."""

    def __init__(self, rehearsal: Rehearsal, outputs: Floats) -> None:
        rows = rehearsal.thinned(RESULTS_PER_INTERVAL)[-MOST_RESULTS:]
        self._rehearsal = rehearsal[rows]
        self._table = self._rehearsal.table(outputs[rows])
        self._residuals = self._table[:, RESULT] - self._table[:, OUTPUTS]
        self._variance = float(np.mean(self._residuals**2) + 1e-12 * np.mean(rehearsal.y**2)) or 1.0

    def misses(self, bias: BiasFilter) -> tuple[Floats, Floats]:
        """The corrected errors, and the variance that the filter expected of each."""
        biases, variances = self._rehearsal.play(bias, self._table)
        return self._residuals - biases, variances

    def error(self, bias: BiasFilter) -> float:
        return float(np.mean(self.misses(bias)[0] ** 2))

    def calibrated(self, bias: BiasFilter) -> BiasFilter:
        """Scaled so that its interval would have held 90% of the results."""
        misses, variances = self.misses(bias)
        factor = max(float(np.quantile(np.abs(misses) / np.sqrt(variances), 0.9)) / NINETY_PERCENT, 1e-3) ** 2
        return replace(bias, variance=bias.variance * factor, noise=bias.noise * factor, coupling=bias.coupling * factor)

    def level(self) -> BiasFilter:
        """The likeliest filter with one drifting offset."""
        variance, every = self._variance, self._rehearsal.every
        return self._likeliest(lambda f: _level(0.5 * variance * f[0], 10 * every * f[1], 0.2 * variance * f[2]), 3)

    def kalman(self, members: int = 0) -> BiasFilter:
        """The likeliest filter with every term. The outputs may be those of a blend with this many members."""
        variance, rehearsal = self._variance, self._rehearsal
        span, batches, y = rehearsal.span, rehearsal.batches, rehearsal.y
        disagreements, directions = np.split(np.arange(1, self._table.shape[1] - OUTPUTS), [members])

        def build(f: Floats) -> BiasFilter:
            slower, trend = f**0.6, K["trend"] * variance * f[11]
            # Columns, variance, time constant, and whether a new batch starts afresh.
            groups = [
                ([CONSTANT], 0.1 * variance * f[0], 10 * span, False),
                ([CONSTANT], 0.3 * variance * f[1], 3 * rehearsal.every * slower[2], True),
                ([0], 0.05 * variance * f[3] / (y.var() or 1), 2 * span * slower[4], True),
                ([AGE] * batches, 0.1 * variance * f[5] / span**2, 2 * span * slower[4], True),
                (disagreements, K["dis"] * f[6], span * slower[7], True),
                (directions, 0.1 * variance * f[8] / max(len(directions), 1), span * slower[9], True),
                # Two weights that the same noise drives in opposite ways. Their sum is smooth, with variance `trend`.
                ([CONSTANT], 6 * trend, 0.4 * span * slower[12], True),
                ([CONSTANT], 3 * trend, 0.2 * span * slower[12], True),
            ]
            columns, *rest = zip(*groups, strict=True)
            variances, memories, per_batch = (np.repeat(values, [len(own) for own in columns]) for values in rest)
            return BiasFilter(
                np.concatenate(columns).astype(np.int64), variances, memories, per_batch,
                noise=variance * (0.1 * f[10] + 1e-3), pivot=float(y.min() if batches else y.mean()), coupling=-4 * trend,
            )  # fmt: skip

        return self._likeliest(build, 13)

    def _likeliest(self, build: Callable[[Floats], BiasFilter], count: int) -> BiasFilter:
        """`build` takes factors on its usual settings. With few results they stay near 1."""
        evidence = np.mean([fed.sum() for fed in self._rehearsal.schedules])

        def cost(logarithms: Floats) -> float:
            misses, variances = self.misses(build(np.exp(K["sd"] * logarithms)))
            z = misses**2 / variances
            if K["nu"]: z = (K["nu"] + 1) * np.log1p(z / K["nu"])
            surprise = np.mean(np.log(variances / self._variance) + z)
            return float(evidence * surprise + logarithms @ logarithms) / 2

        options = {"maxiter": K["it"], "ftol": 1e-4, "eps": 1e-4}
        found = minimize(cost, np.zeros(count), method="L-BFGS-B", bounds=[(-6, 6)] * count, options=options)
        return build(np.exp(K["sd"] * found.x))


def _level(variance: float, memory: float, noise: float, gain: float = np.nan) -> BiasFilter:
    return BiasFilter(np.array([CONSTANT]), np.array([variance]), np.array([memory]), np.array([True]), noise, gain)


def _note(errors: dict[str, float], weight: float, best: str, configured: str) -> str:
    rmse = {kind: f"{error**0.5:.3g}" for kind, error in errors.items()}
    return (
        f"Replayed with the live lab's schedule, the RMSE is {rmse['none']} with no bias correction, {rmse['ewma']} "
        f"with ewma (weight {weight:g}) and {rmse['kalman']} with kalman. "
        + (f"Chosen: {best}." if configured == "auto" else f"The settings ask for {configured}.")
    )
