"""What one asset learns from its lab results.

What is learned depends only on the ledger's results and their order of arrival, never on what was published, so
that folding a corrected ledger again gives what the right results would have given. Only the scorecard and the
interval's scale look at published values.
"""

from dataclasses import dataclass, replace

import numpy as np

from softsensor.arrays import Floats
from softsensor.correction import scoring
from softsensor.correction.filter import BATCH, COUNT, OUTPUTS, RESULT, TIME, BiasFilter
from softsensor.correction.ledger import Entry, Pairing
from softsensor.models.contract import AdaptiveModel, Classifier, Model
from softsensor.packing import storable
from softsensor.settings.sensor import Sensor

WINDOW = 32  # results among which a late one still finds its place
SCORED = 60  # results behind the live scorecard and the interval
ANCHORS = 16  # confirmed operating points
IMPLAUSIBLE = 6.0  # standard errors
SMALLEST_TYPO = 0.25  # of the target's deviation in training; a smaller miss is never held back
CONFIRMING = 2.5  # standard errors
VOUCHED = 0.25  # of a feature's familiar range, either side of a confirmed value
HARM_RATE, HARMFUL = 0.08, 0.35

_ONE_SLOT = np.zeros(1, np.int64)


@storable
@dataclass(frozen=True)
class Target:
    """The target as training saw it."""

    first_guess: float  # stands for the last lab result until a batch has one
    deviation: float
    lowest: float
    error: float  # on held-out results; 0 if there were none

    @property
    def validated(self) -> bool:
        return self.error > 0


@storable
@dataclass
class Learned:
    settled: Floats  # the filter's state before the window
    window: Floats  # a table of results; for an adaptive model it holds features in place of outputs
    state: Floats  # the filter's state after the window
    surprises: Floats
    outcomes: Floats
    anchors: Floats
    bounds: Floats  # of familiar features, which results may widen
    memory: object = None  # of an adaptive model, once it has learned
    line: Floats | None = None
    held: Entry | None = None
    away: bool = False  # the latest result was drawn at unfamiliar inputs
    bias_harm: float = 0.0  # from -1, always helped, to 1, always hurt
    model_harm: float = 0.0

    @property
    def corrects(self) -> bool:
        return self.bias_harm < HARMFUL

    @property
    def adapts(self) -> bool:
        return self.model_harm < HARMFUL


class Learner:
    def __init__(
        self, sensor: Sensor, model: Model, version: str, bias: BiasFilter, target: Target, bounds: Floats
    ) -> None:
        self.model, self.filter, self.target, self.bounds = model, bias, target, bounds
        self._sensor, self._version = sensor, version
        self._adaptive = model if isinstance(model, AdaptiveModel) else None
        self.trained_line = self._adaptive.line(self._adaptive.start()) if self._adaptive else None

    def start(self) -> Learned:
        outcomes, anchors = np.empty((0, scoring.SPREAD + 1)), np.empty((0, 0))
        state = self.filter.start()
        return Learned(
            state, np.empty((0, 0)), state, np.empty(0), outcomes, anchors, self.bounds, line=self.trained_line
        )

    def line(self, learned: Learned) -> Floats | None:
        return learned.line if learned.adapts else self.trained_line

    def adapted(self, learned: Learned, features: Floats) -> Floats:
        """The model's outputs for an asset that has learned this."""
        return self._raw(self.line(learned), features, self.model.evaluate(features))

    def outcome(self, entry: Entry, unadapted: float) -> list[float] | None:
        """The entry's row in a table of outcomes, if this model published a value for it."""
        step = entry.step
        if not step or step.model != self._version or np.isnan(step.published):
            return None
        return [entry.value, step.published, step.raw, unadapted, step.last_lab, step.spread]

    def take(self, learned: Learned, entry: Entry, step: Pairing) -> list[Entry]:
        """Learn from a result or hold it back. Returns it, after any held result that it confirms."""
        outputs = self.model.evaluate(step.features[None])
        if not (step.usable and np.isfinite(outputs).all() and np.isfinite(step.features).all()):
            self._score(learned, entry, outputs)
            return [replace(entry, state="unused", note="an input had failed when it was drawn")]
        if isinstance(self.model, Classifier):  # a class has no error to correct, but it is scored
            self._score(learned, entry, outputs)
            self._place(learned, np.array([step.time, step.batch_start, 1, entry.value, *outputs[0]]))
            return [replace(entry, state="used", note="")]
        if self._sensor.lab.hold_back and self._impossible(entry.value):
            return [replace(entry, state="held", note="it is outside the physical limits")]
        expected, error = self._expect(learned, step, outputs)
        miss, held, entry = entry.value - expected, learned.held, replace(entry, state="used", note="")
        largest = max(IMPLAUSIBLE * error * self._scale(learned), SMALLEST_TYPO * self.target.deviation)
        if not self._sensor.lab.hold_back or abs(miss) <= largest:
            if held and held.step and held.step.time <= step.time:  # an older result says nothing against it
                learned.held = None
            self._learn(learned, entry, step, outputs, (expected, error))
            return [entry]
        if held and held.step and held.step.time != step.time:  # a replicate may share its slip
            held_outputs = self.model.evaluate(held.step.features[None])
            agrees = 1 / 3 <= (held.value - self._expect(learned, held.step, held_outputs)[0]) / miss <= 3
            if agrees and not _slipped(entry.value, expected):
                learned.held = None
                self._learn(learned, held, held.step, held_outputs)
                self._learn(learned, entry, step, outputs)
                return [replace(held, state="used", note="held back until the next result agreed"), entry]
            # Misses that keep coming may be the model's fault after all, so widen what is plausible.
            learned.surprises = np.append(learned.surprises[-SCORED:], miss / error)
        learned.held = replace(entry, state="held", note=f"{expected:.4g} was expected")
        return [learned.held]

    def _impossible(self, value: float) -> bool:
        """Lab noise may put a result a little outside the limits."""
        (low, high), slack = self._sensor.limits, SMALLEST_TYPO * self.target.deviation
        return (low is not None and value < low - slack) or (high is not None and value > high + slack)

    def _scale(self, learned: Learned) -> float:
        return max(scoring.error_scale(learned.surprises, self.target.validated), 1.0 if self.target.validated else 0.0)

    def _raw(self, line: Floats | None, features: Floats, outputs: Floats) -> Floats:
        return outputs if line is None else (features @ line[:-1] + line[-1])[:, None]

    def _expect(self, learned: Learned, step: Pairing, outputs: Floats) -> tuple[float, float]:
        """The corrected estimate for a step from all that is known now, and its standard error."""
        outputs = self._raw(self.line(learned), step.features[None], outputs)
        time, batch = np.array([step.time]), np.array([step.batch_start])
        bias, variance = self.filter.predict(learned.state[None], _ONE_SLOT, time, batch, outputs)[0].tolist()
        return float(outputs[0, 0]) + bias, variance**0.5

    def _learn(
        self, learned: Learned, entry: Entry, step: Pairing, outputs: Floats, known: tuple[float, float] | None = None
    ) -> None:
        expected, error = known or self._expect(learned, step, outputs)
        miss, features = entry.value - expected, step.features[None]
        self._score(learned, entry, outputs)
        if abs(miss) <= CONFIRMING * error * self._scale(learned):
            self._confirm(learned, step)
        learned.surprises = np.append(learned.surprises[-SCORED:], miss / error)
        raw_miss = entry.value - self._raw(self.line(learned), features, outputs)[0, 0]
        learned.bias_harm = _harm(learned.bias_harm, miss, raw_miss)
        if self._adaptive:
            adapted_miss = entry.value - self._raw(learned.line, features, outputs)[0, 0]
            learned.model_harm = _harm(learned.model_harm, adapted_miss, entry.value - outputs[0, 0])
            memory = self._adaptive.start() if learned.memory is None else learned.memory
            learned.memory = self._adaptive.learn(memory, step.features, entry.value)
            learned.line = self._adaptive.line(learned.memory)
        if not len(learned.window) or step.time >= learned.window[-1, TIME]:
            learned.away = step.unfamiliar
        basis = step.features if self._adaptive else outputs[0]
        self._place(learned, np.concatenate([(step.time, step.batch_start, 1, entry.value), basis]))

    def _place(self, learned: Learned, row: Floats) -> None:
        """Put a result in time order, averaged with its replicates, and run the filter over the window again."""
        window = learned.window.reshape(-1, len(row))
        at = int(window[:, TIME].searchsorted(row[TIME]))
        if at < len(window) and window[at, TIME] == row[TIME]:
            window[at, COUNT] += 1
            window[at, RESULT] += (row[RESULT] - window[at, RESULT]) / window[at, COUNT]
        elif row[TIME] > learned.settled[TIME]:
            window = np.concatenate([window[:at], row[None], window[at:]])
        results, line = window, self.line(learned)
        if line is not None:
            # The old residuals are stale once the model has moved, and would correct the same error twice.
            results = np.hstack([window[:, :OUTPUTS], self._raw(line, window[:, OUTPUTS:], window)])
        if len(window) > WINDOW:
            learned.settled = self.filter.absorb(learned.settled, results[:1])
        learned.window, learned.state = window[-WINDOW:], self.filter.absorb(learned.settled, results[-WINDOW:])

    def _score(self, learned: Learned, entry: Entry, outputs: Floats) -> None:
        if outcome := self.outcome(entry, outputs[0, 0]):
            learned.outcomes = np.concatenate([learned.outcomes[1 - SCORED :], [outcome]])

    def _confirm(self, learned: Learned, step: Pairing) -> None:
        """A result that agrees with the estimate vouches for the inputs and the features around it."""
        (low, high), row = learned.bounds, step.features[: self.bounds.shape[1]]
        if ((row < self.bounds[0]) | (row > self.bounds[1])).any():
            margin = VOUCHED * (self.bounds[1] - self.bounds[0])
            learned.bounds = np.array([np.minimum(low, row - margin), np.maximum(high, row + margin)])
        if step.unfamiliar:
            learned.anchors = np.array([*learned.anchors[1 - ANCHORS :], step.inputs])


def last_result(learned: Learned) -> tuple[float, float]:
    """The latest result in use, and the start of its batch."""
    return (learned.window[-1, RESULT], learned.window[-1, BATCH]) if len(learned.window) else (np.nan, np.nan)


def _slipped(value: float, expected: float) -> bool:
    """Whether it looks like a slipped decimal point, which one person can well repeat."""
    return any(abs(value * factor - expected) < 0.5 * abs(expected) for factor in (0.001, 0.01, 0.1, 10, 100, 1000))


def _harm(so_far: float, miss: float, miss_without: float) -> float:
    """Each result has a bounded say, so that one large miss cannot switch adaptation off."""
    total = miss**2 + miss_without**2
    return float(so_far + HARM_RATE * ((miss**2 - miss_without**2) / total - so_far)) if total else so_far
