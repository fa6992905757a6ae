"""The bias: a Kalman filter on `lab result - raw estimate at the time the sample was drawn`.

The bias is a weighted sum of terms, each either 1 or a column of the model's output. Every weight drifts about zero
with its own variance and time constant, and may start afresh with each batch. Exponential correction is the case of
one term and a fixed gain, and no correction is a gain of 0; the variances then serve only the interval.

A state is a row of floats: the time and the batch of the last result, the weights, and their covariance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softsensor.arrays import Bools, Floats, Ints, kernel
from softsensor.packing import storable
from softsensor.times import NEVER

CONSTANT = -1  # in place of a column: the term 1
TIME, BATCH, COUNT, RESULT, OUTPUTS = range(5)  # columns of a table of results; OUTPUTS is the first of several
_COLUMN, _VARIANCE, _MEMORY, _PER_BATCH = range(4)


@storable
@dataclass(frozen=True)
class BiasFilter:
    column: Ints
    variance: Floats
    memory: Floats  # time constant in milliseconds
    per_batch: Bools
    noise: float  # variance of what no correction can foresee, the lab's own error included
    gain: float = np.nan  # NaN follows the variances

    @cached_property
    def _terms(self) -> Floats:
        return np.column_stack([self.column, self.variance, self.memory, self.per_batch]).astype(float)

    def start(self) -> Floats:
        return np.concatenate([[NEVER, NEVER], np.zeros(len(self.column)), np.diag(self.variance).ravel()])

    def absorb(self, state: Floats, results: Floats) -> Floats:
        """The state after a table of results in time order."""
        state = state.copy()
        _absorb(self._terms, self.noise, self.gain, state, results)
        return state

    def predict(self, states: Floats, slots: Ints, times: Ints, batches: Ints, outputs: Floats) -> Floats:
        """For each row, the bias and the variance of the corrected estimate, from the state in its slot."""
        return _predict(self._terms, self.noise, self.gain, states, slots, times, batches, outputs)

    def backtest(self, results: Floats, fed: Bools, delay: int) -> Floats:
        """What `predict` would have said for each of one asset's results, had the `fed` ones come `delay` late."""
        return _backtest(self._terms, self.noise, self.gain, self.start(), results, fed, max(delay, 1))


@kernel
def _carry(terms: Floats, state: Floats, time: float, batch: float, kept: Floats) -> None:
    """Fill `kept` with the share of each weight that lasts from the state's time to `time`."""
    for j in range(len(terms)):
        fresh = state[0] == NEVER or (terms[j, _PER_BATCH] != 0 and batch != state[1])
        kept[j] = 0.0 if fresh else max(np.exp(-abs(time - state[0]) / terms[j, _MEMORY]), 1e-100)


@kernel
def _forecast(terms: Floats, gain: float, state: Floats, outputs: Floats, kept: Floats) -> tuple[float, float]:
    size, bias, variance = len(terms), 0.0, 0.0
    for j in range(size):
        term = 1.0 if terms[j, _COLUMN] == CONSTANT else outputs[int(terms[j, _COLUMN])]
        bias += term * state[2 + j] * (kept[j] if np.isnan(gain) else kept[j] > 0)
        variance += term**2 * (1 - kept[j] ** 2) * terms[j, _VARIANCE]
        kept[j] *= term
        row = 0.0
        for k in range(j):
            row += state[2 + size + j * size + k] * kept[k]
        variance += kept[j] * (2 * row + state[2 + size + j * size + j] * kept[j])
    return bias, variance


@kernel
def _absorb(terms: Floats, noise: float, gain: float, state: Floats, results: Floats) -> None:
    size = len(terms)
    kept, term, leverage = np.empty(size), np.empty(size), np.empty(size)
    weights, covariance = state[2 : 2 + size], state[2 + size :]
    for result in results:
        _carry(terms, state, result[TIME], result[BATCH], kept)
        state[0], state[1] = result[TIME], result[BATCH]
        surprise, variance = result[RESULT] - result[OUTPUTS], noise / result[COUNT]
        for j in range(size):
            term[j] = 1.0 if terms[j, _COLUMN] == CONSTANT else result[OUTPUTS + int(terms[j, _COLUMN])]
            weights[j] *= kept[j] if np.isnan(gain) else kept[j] > 0
            surprise -= term[j] * weights[j]
        for j in range(size):
            leverage[j] = 0.0
            for k in range(size):
                covariance[j * size + k] *= kept[j] * kept[k]
                if j == k:
                    covariance[j * size + k] += (1 - kept[j] ** 2) * terms[j, _VARIANCE]
                leverage[j] += covariance[j * size + k] * term[k]
            variance += term[j] * leverage[j]
        if np.isnan(gain):
            for j in range(size):
                weights[j] += leverage[j] / variance * surprise
                for k in range(size):
                    covariance[j * size + k] -= leverage[j] * leverage[k] / variance
        else:
            weights[0] += gain * surprise
            covariance[0] = (1 - gain) ** 2 * covariance[0] + gain**2 * noise / result[COUNT]


@kernel
def _predict(
    terms: Floats, noise: float, gain: float, states: Floats, slots: Ints, times: Ints, batches: Ints, outputs: Floats
) -> Floats:
    out, kept = np.empty((len(slots), 2)), np.empty(len(terms))
    for i in range(len(slots)):
        _carry(terms, states[slots[i]], float(times[i]), float(batches[i]), kept)
        bias, variance = _forecast(terms, gain, states[slots[i]], outputs[i], kept)
        out[i, 0], out[i, 1] = bias, variance + noise
    return out


@kernel
def _backtest(
    terms: Floats, noise: float, gain: float, state: Floats, results: Floats, fed: Bools, delay: int
) -> Floats:
    out, kept = np.empty((len(results), 2)), np.empty(len(terms))
    known = 0
    for i in range(len(results)):
        while results[known, TIME] + delay <= results[i, TIME]:
            if fed[known]:
                _absorb(terms, noise, gain, state, results[known : known + 1])
            known += 1
        _carry(terms, state, results[i, TIME], results[i, BATCH], kept)
        bias, variance = _forecast(terms, gain, state, results[i, OUTPUTS:], kept)
        out[i, 0], out[i, 1] = bias, variance + noise
    return out
