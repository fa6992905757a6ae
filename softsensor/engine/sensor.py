"""One sensor over all its assets."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from softsensor.arrays import Bools, Ints, PerAsset, Texts
from softsensor.correction import scoring
from softsensor.correction.corrector import Block, Corrector, needs_retraining
from softsensor.correction.learning import Learner
from softsensor.correction.ledger import Entry
from softsensor.engine.history import History, MemoryHistory, by_asset
from softsensor.engine.lab import Fresh, LabDesk
from softsensor.engine.recipes import recipe_of
from softsensor.engine.remaining import Remaining
from softsensor.engine.status import Judge
from softsensor.engine.trained import Trained
from softsensor.events import Estimates, Event, LabResult, Readings, Tick
from softsensor.models.contract import Classifier
from softsensor.settings.sensor import Sensor
from softsensor.signals.alignment import Steps
from softsensor.signals.conditioning import Conditioned, Conditioner
from softsensor.signals.flags import ECHO, UNHEARD
from softsensor.signals.stepping import ENDED
from softsensor.times import NEVER

MOST_ASSETS = 100_000
FOREIGN, TOO_MANY = -1, -2  # in place of a slot
_NUMBERS = ("value", "lower", "upper", "raw", "bias", "score", "remaining", "remaining_lower", "spread", "last_lab")


@dataclass(frozen=True)
class Standing:
    """How one asset's sensor is doing."""

    scorecard: dict[str, scoring.Score]  # over the latest results
    results: int  # behind the scorecard
    needs_retraining: bool
    backed_off: list[str]  # "bias" or "model", where adapting did harm
    held: Entry | None
    waiting: list[LabResult]


@dataclass(frozen=True)
class Clocks:
    """Where each asset stands in time, in the order of `SensorEngine.assets`. NEVER before its first reading."""

    latest: Ints  # message time
    arrived: Ints  # when that message came
    idle: Bools  # not running, or between batches: silence is no alarm
    seen: Ints  # each channel's latest message time


class SensorEngine:
    """Events in, estimates out. How readings are cut into blocks changes nothing."""

    def __init__(self, sensor: Sensor, trained: Trained, history: History | None = None) -> None:
        trained.check(sensor)
        self.sensor, self.trained, profile = sensor, trained, trained.profile
        self.history = history or MemoryHistory(sensor.lab.longest_delay + 2 * sensor.pairing_reach(profile.pause))
        self.conditioner = Conditioner(sensor, profile, trained.target.error)
        self.aligner = self.conditioner.stepper.aligner
        learner = Learner(
            sensor, trained.model, trained.version, trained.filter(sensor.bias), trained.target, profile.bounds
        )
        self.corrector = Corrector(sensor, learner, profile.limits)
        self.desk = LabDesk(sensor, profile, self.corrector, self.history)
        self.remaining = Remaining(sensor.reach, trained.course)
        self.recipe = recipe_of(sensor, profile)
        self.changed = PerAsset(np.array(False))  # since the last checkpoint
        self.assets: dict[str, int] = {}  # each one's slot
        self._names = PerAsset(np.array("", object))
        self._owns = lru_cache(MOST_ASSETS)(sensor.owns)
        self._judge = Judge(profile.channels, self.conditioner.features.names, trained.target)
        self._nothing = self._blank(self.conditioner(self.aligner.finish()))

    @property
    def refused(self) -> Counter[str]:
        """Readings left out so far, by cause."""
        return self.aligner.refused

    @property
    def takes_ticks(self) -> bool:
        """Whether a tick could close a step of any asset."""
        return bool(self.aligner.paced().any())

    @property
    def silent_after(self) -> int | None:
        """How long an asset may send nothing before that is worth a notice; None if it sends only on change."""
        if all(signal.on_change and not signal.stale_after for signal in self.sensor.signals.values()):
            return None
        return 3 * self.trained.profile.pause + self.sensor.longest_wait

    def feed(self, event: Event) -> Estimates:
        """The estimates of the steps that the event closes, which are also added to the history."""
        match event:
            case Readings():
                slots = self.slots(event.asset)
                if (slots < 0).any():
                    self.refused.update(+Counter(too_many_assets=int((slots == TOO_MANY).sum())))
                    event, slots = event[slots >= 0], slots[slots >= 0]
                self.changed.rows[slots] = True
                return self._estimate(self.aligner.feed(slots, event))
            case Tick():
                return self._estimate(self.aligner.tick(event.time), event.listening_since)
            case LabResult():
                if (slot := self.slot(event.asset)) == TOO_MANY:
                    self.refused["too_many_assets"] += 1
                elif slot != FOREIGN:
                    self.desk.receive(slot, event, int(self.aligner.clocks.rows["open"][slot]))
                    self._apply_due(slot)
                return self._nothing

    def finish(self) -> Estimates:
        """Close the open steps and take in every waiting lab result, as at the end of a file."""
        estimates = self._estimate(self.aligner.finish())
        while self.desk.waiting:
            self.desk.apply_next(min(self.desk.waiting))
        return estimates

    def answers(self) -> list[Entry]:
        """What became of lab results since the last call."""
        answers, self.desk.answers = self.desk.answers, []
        return answers

    def standing(self, asset: str) -> Standing:
        slot = self.assets[asset]
        learned, queue = self.corrector.learned.get(slot) or self.corrector.learner.start(), self.desk.queues.get(slot)
        return Standing(
            scoring.scorecard(learned.outcomes),
            len(learned.outcomes),
            self.trained.target.validated and needs_retraining(learned),
            [part for part, on in (("bias", learned.corrects), ("model", learned.adapts)) if not on],
            learned.held,
            [result for _, result in queue.waiting] if queue else [],
        )

    def clocks(self) -> Clocks:
        count = len(self.assets)
        clocks, past = self.aligner.clocks.rows[:count], self.conditioner.stepper.continuity.state.rows[:count]
        idle = (clocks["batch"] == ENDED) | ~past["running"]
        return Clocks(
            clocks["latest"].copy(), clocks["arrived"].copy(), idle, self.aligner.channels.rows["seen"][:count]
        )

    def slot(self, asset: str) -> int:
        """A new asset gets the next one, or else FOREIGN or TOO_MANY."""
        if asset not in self.assets:
            if not self._owns(asset):
                return FOREIGN
            if len(self.assets) == MOST_ASSETS:
                return TOO_MANY
            self.assets[asset] = len(self.assets)
            for part in (
                *self.conditioner.state,
                *self.corrector.state,
                self.remaining.state,
                self.changed,
                self._names,
            ):
                part.reserve(len(self.assets))
            self._names.rows[self.assets[asset]] = asset
        return self.assets[asset]

    def slots(self, assets: Texts) -> Ints:
        names = assets.tolist()
        try:
            return np.fromiter(map(self.assets.__getitem__, names), np.int64, len(names))
        except KeyError:
            return np.fromiter(map(self.slot, names), np.int64, len(names))

    def _estimate(self, steps: Steps, listening_since: int = NEVER) -> Estimates:
        estimates = self._nothing
        self.changed.rows[steps.slot] = True
        if len(steps.time) and len((rows := self.conditioner(steps)).features):
            estimates, model = self._blank(rows), self.trained.model
            outputs, stray = model.evaluate_in_threads(rows.features), np.full(len(estimates), -1)
            block = Block(estimates, rows.steps.slot, outputs, rows.checked, rows.flags, stray)
            block.outputs[self._judge.worthless(rows.checked) | np.isnan(rows.features).any(axis=1)] = np.nan
            if listening_since != NEVER:
                block.flags[self.aligner.clocks.rows["arrived"][block.slots] < listening_since] |= UNHEARD
            self._correct(block)
            if isinstance(model, Classifier):
                estimates.label[:] = np.array(model.classes, object)[np.nan_to_num(block.outputs[:, 0]).astype(int)]
                estimates.score[:], estimates.lower[:], estimates.upper[:] = block.outputs[:, 1], np.nan, np.nan
            self._judge(block)
            self.remaining(estimates, block.slots, rows.elapsed)
            self.history.add(estimates)
        for slot in sorted(self.desk.waiting):
            self._apply_due(slot)
        return estimates

    def _correct(self, block: Block) -> None:
        """Assets with no result due go in one call. The others' rows are cut where each result applies."""
        interrupted = np.isin(block.slots, list(self.desk.waiting)) if self.desk.waiting else block.slots < 0
        self.corrector.correct(block, np.flatnonzero(~interrupted))
        others = np.flatnonzero(interrupted)
        for slot, own in by_asset(block.slots[others]):
            fresh, done = Fresh(block.estimates, others[own], block.estimates.time[others[own]]), 0
            while (due := self.desk.next_due(slot)) is not None and due <= fresh.times[-1]:
                if (cut := int(fresh.times.searchsorted(due))) > done:
                    self.corrector.correct(block, fresh.rows[done:cut])
                    done = cut
                self.desk.apply_next(slot, fresh)
            self.corrector.correct(block, fresh.rows[done:])

    def _apply_due(self, slot: int) -> None:
        while (due := self.desk.next_due(slot)) is not None and due <= self.aligner.clocks.rows["open"][slot]:
            self.desk.apply_next(slot)

    def _blank(self, rows: Conditioned) -> Estimates:
        steps, checked, count = rows.steps, rows.checked, len(rows.features)

        def text(value: str) -> Texts:
            return np.array([value], object).repeat(count)

        numbers: dict[str, Any] = dict(zip(_NUMBERS, np.full((len(_NUMBERS), count), np.nan), strict=True))
        names = self.aligner.batch_names
        return Estimates(
            time=steps.time,
            asset=self._names.rows[steps.slot],
            batch=np.array([names[code] for code in steps.batch.tolist()], object) if self.sensor.batch else text(""),
            **numbers,
            status=np.zeros(count, np.int64),
            reason=text(""),
            model=text(self.trained.version),
            label=text(""),
            t2=checked.t2,
            spe=checked.spe,
            inputs=steps.values,
            features=rows.features,
            recipe=np.full(count, self.recipe),
            batch_start=steps.batch_start,
            usable=(checked.failed == 0) & (rows.flags & ECHO == 0),
            unfamiliar=checked.unfamiliar,
        )
