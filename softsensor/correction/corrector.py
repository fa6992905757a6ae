"""Applies what each asset has learned to a block of rows."""

from dataclasses import dataclass

import numpy as np

from softsensor.arrays import Floats, Ints, PerAsset, Records, kernel, record
from softsensor.correction import scoring
from softsensor.correction.learning import Learned, Learner, last_result
from softsensor.events import Estimates
from softsensor.settings.sensor import Sensor
from softsensor.signals.health import Checked, Limits
from softsensor.times import NEVER

HELD, DECAYED, CLIPPED, CONFIRMED = 8, 16, 32, 64  # flags, continuing those of continuity
DECAY_RESULTS = 12
DECAYED_AT = 2.0  # the median miss, in the standard errors that training expected
REBUILT_WIDENING = 1.2


@dataclass(frozen=True)
class Block:
    """Rows on their way through the engine. Correcting fills in the numbers of `estimates`, and adds to `flags`."""

    estimates: Estimates
    slots: Ints
    outputs: Floats
    checked: Checked
    flags: Ints


def needs_retraining(learned: Learned) -> bool:
    misses = np.abs(_misses(learned)[-DECAY_RESULTS:])
    return bool(2 * (misses > DECAYED_AT).sum() > DECAY_RESULTS == len(misses))


def _misses(learned: Learned) -> Floats:
    outcomes = learned.outcomes
    return (outcomes[:, scoring.RESULT] - outcomes[:, scoring.PUBLISHED]) / outcomes[:, scoring.SPREAD]


class Corrector:
    def __init__(self, sensor: Sensor, learner: Learner, limits: Limits) -> None:
        self.learner, self._limits = learner, limits
        self.learned: dict[int, Learned] = {}  # assets share the trained state until they get a result
        low, high = sensor.limits
        self._bounds = (-np.inf if low is None else float(low), np.inf if high is None else float(high))
        scale = 1.0 if learner.target.validated else np.nan
        self._standing = PerAsset(
            record(scale=scale, corrects=True, last=np.nan, last_batch=np.nan, held_batch=NEVER, decayed=False)
        )
        self._filters = PerAsset(learner.filter.start())
        self._lines = PerAsset(np.empty(0) if learner.trained_line is None else learner.trained_line)
        self.state = [self._standing, self._filters, self._lines]

    def install(self, slot: int, learned: Learned) -> None:
        """Let the asset's next rows use what it has learned."""
        self.learned[slot] = learned
        self._filters.rows[slot] = learned.state
        if (line := self.learner.line(learned)) is not None:
            self._lines.rows[slot] = line
        validated, held = self.learner.target.validated, learned.held and learned.held.step
        self._standing.rows[slot] = (
            scoring.error_scale(_misses(learned), validated),
            learned.corrects,
            *last_result(learned),
            held.batch_start if held else NEVER,
            validated and needs_retraining(learned),
        )

    def correct(self, block: Block, rows: Ints) -> None:
        out, slots, outputs = block.estimates, block.slots[rows], block.outputs[rows]
        if self.learner.trained_line is not None:
            _along_lines(self._lines.rows, slots, out.features, rows, outputs)
        biases = self.learner.filter.predict(self._filters.rows, slots, out.time[rows], out.batch_start[rows], outputs)
        _publish(
            self._standing.rows, slots, rows, outputs, biases, block.checked.failed, block.checked.doubt,
            *self._bounds, self.learner.target.mean, out.batch_start,
            out.value, out.lower, out.upper, out.raw, out.bias, out.spread, out.last_lab, block.flags,
        )  # fmt: skip
        unfamiliar = rows[out.unfamiliar[rows]]
        for slot in set(block.slots[unfamiliar].tolist()) & self.learned.keys():
            own = unfamiliar[block.slots[unfamiliar] == slot]
            for anchor in self.learned[slot].anchors[::-1]:
                near = self._limits.near(block.checked.values[own], anchor)
                block.flags[own[near]] |= CONFIRMED
                if not len(own := own[~near]):
                    break


@kernel
def _along_lines(lines: Floats, slots: Ints, features: Floats, rows: Ints, outputs: Floats) -> None:
    for i in range(len(rows)):
        line = lines[slots[i]]
        if not np.isnan(outputs[i, 0]):
            outputs[i, 0] = line[-1]
            for k in range(features.shape[1]):
                outputs[i, 0] += line[k] * features[rows[i], k]


@kernel
def _publish(
    standings: Records, slots: Ints, rows: Ints, outputs: Floats, biases: Floats, failed: Ints, doubt: Floats,
    low: float, high: float, usual: float, batch_start: Ints,
    value: Floats, lower: Floats, upper: Floats, raw: Floats, bias: Floats, spread: Floats, last_lab: Floats,
    flags: Ints,
) -> None:  # fmt: skip
    for i, row in enumerate(rows):
        standing = standings[slots[i]]
        raw[row], bias[row] = outputs[i, 0], biases[i, 0] if standing["corrects"] else 0.0
        free = raw[row] + bias[row]
        value[row] = low if free < low else high if free > high else free
        variance = biases[i, 1] * (REBUILT_WIDENING**2 if failed[row] else 1.0)
        spread[row] = np.sqrt(variance + doubt[row])
        reach = scoring.NINETY_PERCENT * np.sqrt(variance * standing["scale"] ** 2 + doubt[row])
        lower[row] = low if value[row] - reach < low else value[row] - reach
        upper[row] = high if value[row] + reach > high else value[row] + reach
        last_lab[row] = standing["last"] if standing["last_batch"] == batch_start[row] else usual
        flags[row] |= HELD * (standing["held_batch"] == batch_start[row]) + DECAYED * standing["decayed"]
        flags[row] |= CLIPPED * (free < low or free > high)
