"""The training history as the engine would have seen it, with each lab result paired to its step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from softsensor.arrays import Bools, Floats, Ints
from softsensor.engine.history import by_asset, numbered
from softsensor.errors import DataError
from softsensor.events import LabResult, Recording
from softsensor.models.contract import Model
from softsensor.settings.sensor import Sensor
from softsensor.signals.alignment import Steps
from softsensor.signals.conditioning import Profile, Stepper, channel_settings
from softsensor.signals.continuity import BatchStarts
from softsensor.signals.features import Features, configured_formulas
from softsensor.signals.health import FAULTS, FROZEN, MISSING, SPIKE, WILD, Checked, Health
from softsensor.signals.stepping import START_UNSEEN
from softsensor.times import format_time
from softsensor.training.limits import learn_limits, learn_rates, learn_starts
from softsensor.training.samples import Samples
from softsensor.wording import listed

FOLDS = 5
FEWEST_STARTS = 3
FEATURE_MARGIN = 0.25  # of a formula's span in training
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
        self._align(recording, stale_after)

        self._settings = channel_settings(sensor, self.channels)
        batches = int(self.run[-1]) + 1 if sensor.batch else 0
        self.limits = learn_limits(self._measured(), self.sequence.follows, batches, stale_after, self._settings)
        self.checked = self._check(self.steps.values)
        self._note_faults()
        self._whole, self._starts = self._find_starts()

        self.drawn, results = self._pair(recording.lab, self.notes)
        self.reported = np.array([result.reported or result.drawn for result in results], np.int64)
        self.y = np.column_stack([[result.value for result in results], *map(self._beside, others)]).astype(float)
        self.fold = self._folds()

    def features(self, formulas: Sequence[str], at: Ints, values: Floats | None = None) -> tuple[list[str], Floats]:
        """The features' names, and their rows at the steps `at`, which must ascend."""
        features = Features(self.sensor, self.channels, formulas)
        rows = np.empty((len(at), len(features.names)))
        for start, block in self._blocks(
            features, self.checked.values if values is None else values, at.max(initial=-1)
        ):
            wanted = slice(*at.searchsorted([start, start + len(block)]))
            rows[wanted] = block[at[wanted] - start]
        return features.names, rows

    def _blocks(self, features: Features, values: Floats, last: int) -> Iterator[tuple[int, Floats]]:
        features.program.state.reserve(len(self.assets))
        sequence = self.sequence
        for start in range(0, last + 1, BLOCK):
            part = slice(start, min(start + BLOCK, len(values)))
            timing = sequence.age[part], sequence.elapsed[part], sequence.first[part]
            yield start, features(self.steps.slot[part], values[part], *timing)

    def samples(self, formulas: Sequence[str]) -> Samples:
        """A feature is NaN where an input behind it had failed: nothing is learned from a rebuilt value."""
        names, x = self.features(formulas, self.drawn)
        failed = self.checked.faults[self.drawn] >= MISSING
        for j, sources in enumerate(Features(self.sensor, self.channels, formulas).sources):
            x[failed[:, sources].any(axis=1), j] = np.nan
        return Samples(x, self.y, names, self.fold)

    def profile(self, formulas: Sequence[str], model: Model) -> Profile:
        features, summaries = Features(self.sensor, self.channels, formulas), []
        for _, block in self._blocks(features, self.checked.values, len(self.run) - 1):
            summaries.append(
                [np.fmin.reduce(block), np.fmax.reduce(block), np.nansum(block, 0), np.isfinite(block).sum(0)]
            )
        lows, highs, sums, counts = np.swapaxes(summaries, 0, 1)
        low, high = np.fmin.reduce(lows)[: len(formulas)], np.fmax.reduce(highs)[: len(formulas)]
        watched = ~np.isin(features.names[: len(formulas)], self.channels) & (high > low)
        margin = np.where(watched, FEATURE_MARGIN * (high - low), np.inf)
        bounds = np.array([np.nan_to_num(low) - margin, np.nan_to_num(high) + margin])
        limits, typical = replace(self.limits, cost=self._costs(formulas, model)), sums.sum(0) / counts.sum(0).clip(1)
        return Profile(self.channels, self.pause, limits, self._starts, list(formulas), typical, bounds)

    def _find_starts(self) -> tuple[Bools, BatchStarts]:
        """An export may begin in the middle of a batch, whose age and totals would then teach the wrong thing."""
        lengths, values = np.bincount(self.run), self.checked.values
        share = (np.arange(len(self.run)) - (np.cumsum(lengths) - lengths)[self.run]) / lengths[self.run]
        openers = np.flatnonzero((np.diff(self.steps.slot, prepend=-1) != 0) & (self.steps.origin == START_UNSEEN))
        whole = ~np.isin(self.run, self.run[openers])
        program = Features(self.sensor, self.channels, configured_formulas(self.sensor)).program
        matters = self.sensor.model.kind == "auto" or program.uses_age or program.uses_totals
        cut = []
        if self.sensor.batch and matters and len(lengths) - len(openers) >= FEWEST_STARTS:
            others, usual = learn_starts(values, share, whole), np.median(lengths)
            cut = [row for row in openers if lengths[self.run[row]] < usual and not others.resemble(values[row])]
        if cut:
            names = listed(self.batch_names[self.steps.batch[row]] for row in cut)
            self.notes.append(f"The data seems to begin after the start of batch {names}, so its results are left out.")
        whole = ~np.isin(self.run, self.run[cut])
        return whole, learn_starts(values, share, whole)

    def _note_faults(self) -> None:
        for fault in (FROZEN, SPIKE, WILD):
            if (counts := (self.checked.faults == fault).sum(axis=0)).any():
                where = listed(f"{self.channels[k]} in {counts[k]:,} steps" for k in np.flatnonzero(counts))
                self.notes.append(f"Taken as missing, since {FAULTS[fault]}: {where}.")

    def _align(self, recording: Recording, stale_after: Floats) -> None:
        self.assets, slots = numbered(recording.readings.asset)
        stepper = Stepper(self.sensor, self.channels, self.pause, stale_after)
        self._stale_after = stepper.stale_after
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

    def _measured(self) -> Floats:
        known = np.isfinite(self.steps.values) & (self.steps.age < self._stale_after)
        if empty := [name for name, seen in zip(self.channels, known.T, strict=True) if not seen.any()]:
            raise DataError(f"{listed(empty)} has no usable reading; check its column and `range`, or leave it out")
        return np.where(known, self.steps.values, np.nan)

    def _check(self, values: Floats) -> Checked:
        limits, part = replace(self.limits, stale_after=self._stale_after), slice(len(values))
        health = Health(limits, self._settings, self.period)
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
            elif at < 0 or result.drawn - times[slot][at] >= self.sensor.pairing_reach(self.pause):
                unpaired["were drawn when the data has no running step"] += 1
            elif result.batch and self.batch_names[self.steps.batch[rows[slot][at]]] not in ("", result.batch):
                unpaired["name another batch than the one running when they were drawn"] += 1
            elif self._whole[rows[slot][at]]:
                paired.append((int(rows[slot][at]), result))
        notes += [f"{count:,} lab results are left out: they {why}." for why, count in unpaired.items()]
        if unpaired and not paired:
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
