"""The training history as the engine would have seen it, with each lab result paired to its step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from softsensor.arrays import Floats, Ints
from softsensor.engine.history import by_asset, numbered
from softsensor.errors import DataError
from softsensor.events import LabResult, Recording
from softsensor.models.contract import Model
from softsensor.settings.sensor import Sensor
from softsensor.signals.alignment import Steps
from softsensor.signals.conditioning import Profile, Stepper, channel_settings
from softsensor.signals.features import Features
from softsensor.signals.health import MISSING, Checked, Health
from softsensor.times import format_time
from softsensor.training.limits import learn_limits, learn_rates, learn_starts
from softsensor.training.samples import Samples
from softsensor.wording import listed

FOLDS = 5
BLOCK = 50_000  # steps whose features are held at once
TRIAL_STEPS, TRIAL_CHANNELS = 5000, 50  # for measuring what the loss of each input costs


class Paired:
    """Arrays have one entry for each running step, in time order within an asset, or one for each lab result.

    Steps: `steps` (slot, time, batch_start), `sequence` (first, age), `checked.values`, `run` (numbers the batches).
    Results, by asset and then time: `drawn` (the step), `reported`, `y`, `fold`.
    """

    def __init__(self, sensor: Sensor, recording: Recording, others: Sequence[list[LabResult]] = ()) -> None:
        """`others` holds the results of the other targets of a joint model."""
        self.sensor, self.channels, self.notes = sensor, recording.channels, list(recording.notes)
        self.pause, stale_after = learn_rates(sensor, recording.readings)
        self.period = sensor.period or self.pause
        self._align(recording)

        self._settings = channel_settings(sensor, self.channels)
        self.limits = learn_limits(self._measured(stale_after), self.sequence.follows, stale_after, self._settings)
        self.checked = self._check(self.steps.values)

        self.drawn, results = self._pair(recording.lab, self.notes)
        self.reported = np.array([result.reported or result.drawn for result in results], np.int64)
        self.y = np.column_stack([[result.value for result in results], *map(self._beside, others)]).astype(float)
        self.fold = self._folds()

    def features(self, formulas: Sequence[str], at: Ints, values: Floats | None = None) -> tuple[list[str], Floats]:
        """The features' names, and their rows at the steps `at`, which must ascend."""
        features = Features(self.sensor, self.channels, formulas)
        features.program.state.reserve(len(self.assets))
        values, sequence = self.checked.values if values is None else values, self.sequence
        rows = np.empty((len(at), len(features.names)))
        for start in range(0, int(at.max(initial=-1)) + 1, BLOCK):
            part = slice(start, min(start + BLOCK, len(values)))
            block = features(
                self.steps.slot[part], values[part], sequence.age[part], sequence.elapsed[part], sequence.first[part]
            )
            wanted = slice(*at.searchsorted([part.start, part.stop]))
            rows[wanted] = block[at[wanted] - start]
        return features.names, rows

    def samples(self, formulas: Sequence[str]) -> Samples:
        """A feature is NaN where an input behind it had failed: nothing is learned from a rebuilt value."""
        names, x = self.features(formulas, self.drawn)
        failed = self.checked.faults[self.drawn] >= MISSING
        for j, sources in enumerate(Features(self.sensor, self.channels, formulas).sources):
            x[failed[:, sources].any(axis=1), j] = np.nan
        return Samples(x, self.y, names, self.fold)

    def profile(self, formulas: Sequence[str], model: Model) -> Profile:
        lengths = np.bincount(self.run)
        position = np.arange(len(self.run)) - (np.cumsum(lengths) - lengths)[self.run]
        starts = learn_starts(self.checked.values, self.sequence.first, position / lengths[self.run])
        limits = replace(self.limits, cost=self._costs(formulas, model))
        rows = self.features(formulas, np.arange(0, len(self.run), 1 + len(self.run) // TRIAL_STEPS))[1]
        typical = np.ma.masked_invalid(rows).mean(axis=0).filled(0)
        return Profile(self.channels, self.pause, limits, starts, list(formulas), typical)

    def _align(self, recording: Recording) -> None:
        self.assets, slots = numbered(recording.readings.asset)
        stepper = Stepper(self.sensor, self.channels, self.pause)
        for part in stepper.state:
            part.reserve(len(self.assets))
        steps = Steps.by_asset(stepper.aligner.feed(slots, recording.readings), stepper.aligner.finish())
        self.steps, self.sequence = stepper.running_steps(steps)
        self.batch_names, self.run = stepper.aligner.batch_names, np.cumsum(self.sequence.first) - 1
        if idle := len(steps.time) - len(self.steps.time):
            self.notes.append(f"{idle:,} of {len(steps.time):,} steps are left out because `running` was false.")
        if not len(self.steps.time):
            cause = "`running` is never true; correct its formula" if idle else "check `period` and the batch column"
            raise DataError(f"the data gives no step to train on: {cause}")

    def _measured(self, stale_after: Floats) -> Floats:
        limit = [
            one.stale_after or (np.inf if one.on_change else learned)
            for one, learned in zip(self._settings, stale_after, strict=True)
        ]
        known = np.isfinite(self.steps.values) & (self.steps.age < limit)
        if empty := [name for name, seen in zip(self.channels, known.T, strict=True) if not seen.any()]:
            raise DataError(f"{listed(empty)} has no usable reading; check its column and `range`, or leave it out")
        return np.where(known, self.steps.values, np.nan)

    def _check(self, values: Floats) -> Checked:
        health, part = Health(self.limits, self._settings, self.period), slice(len(values))
        health.state.reserve(len(self.assets))
        return health(self.steps.slot[part], values, self.steps.age[part], self.sequence.follows[part])

    def _pair(self, lab: list[LabResult], notes: list[str]) -> tuple[Ints, list[LabResult]]:
        rows: Mapping[int, Ints] = dict(by_asset(self.steps.slot))
        times = {slot: self.steps.time[own] for slot, own in rows.items()}
        paired, unpaired = [], Counter[str]()
        for result in {(result.asset, result.drawn, result.value): result for result in reversed(lab)}.values():
            slot = self.assets.get(result.asset, -1)
            at = times[slot].searchsorted(result.drawn, "right") - 1 if slot in rows else -1
            if slot < 0:
                unpaired[f"name an asset, such as {result.asset!r}, that is not in the data"] += 1
            elif at < 0 or result.drawn - times[slot][at] >= self.period:
                unpaired["were drawn when the data has no running step"] += 1
            elif result.batch and self.batch_names[self.steps.batch[rows[slot][at]]] not in ("", result.batch):
                unpaired["name another batch than the one running when they were drawn"] += 1
            else:
                paired.append((int(rows[slot][at]), result))
        notes += [f"{count:,} lab results are left out: they {why}." for why, count in unpaired.items()]
        if lab and not paired:
            raise DataError(
                f"none of the {len(lab):,} lab results can be used: they {unpaired.most_common(1)[0][0]}. The data "
                f"runs from {format_time(self.steps.time.min())} to {format_time(self.steps.time.max())}, and the "
                f"first result was drawn at {format_time(min(result.drawn for result in lab))}"
            )
        paired.sort(key=lambda pair: pair[0])
        return np.array([row for row, _ in paired], np.int64), [result for _, result in paired]

    def _beside(self, lab: list[LabResult]) -> list[float]:
        rows, results = self._pair(lab, [])
        values = {row: result.value for row, result in zip(rows.tolist(), results, strict=True)}
        return [values.get(row, np.nan) for row in self.drawn.tolist()]

    def _folds(self) -> Ints:
        """Whole batches or, with only one, blocks of time. Random rows would leak."""
        runs, run_of = np.unique(self.run[self.drawn], return_inverse=True)
        if len(runs) > 1:
            return run_of % FOLDS
        steps, step_of = np.unique(self.drawn, return_inverse=True)
        return step_of * min(FOLDS, len(steps)) // max(len(steps), 1)

    def _costs(self, formulas: Sequence[str], model: Model) -> Floats:
        """How far the estimates move when each input has to be rebuilt. Among very many, one hardly counts."""
        values = self.steps.values[:TRIAL_STEPS]
        at = np.arange(0, len(values), 1 + len(values) // 500)
        costs, usual = np.zeros(len(self.channels)), model.predict(self.features(formulas, at)[1])
        for k in range(len(costs)) if len(costs) <= TRIAL_CHANNELS else ():
            rebuilt = self._check(np.where(np.arange(len(costs)) == k, np.nan, values)).values
            moves = model.predict(self.features(formulas, at, rebuilt)[1]) - usual
            costs[k] = np.sqrt(np.mean(np.nan_to_num(moves) ** 2))
        return costs
