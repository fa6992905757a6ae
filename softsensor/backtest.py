"""Recorded data through the live engine, and the score that it earns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from softsensor.correction import scoring
from softsensor.correction.ledger import Entry
from softsensor.engine import SensorEngine
from softsensor.events import STATUSES, Estimates, Recording
from softsensor.progress import progress
from softsensor.settings.sensor import Sensor

BLOCK_CELLS = 2_000_000  # feature values held at once


@dataclass(frozen=True)
class Backtest:
    estimates: pl.DataFrame
    scores: dict[str, scoring.Score]  # each lab result against what was published before it was known
    scored: int
    ledger: list[Entry]
    notes: list[str]


def play(engine: SensorEngine, recording: Recording) -> Iterator[Estimates]:
    """A lab result may go in early, since the engine keeps it until the step at which it was reported."""
    readings, lab = recording.readings, list(reversed(recording.lab))
    size = max(BLOCK_CELLS // (20 + len(engine.trained.channels) + len(engine.conditioner.features.names)), 1)
    with progress(f"Replaying {engine.trained.name}", len(readings)) as advance:
        for start in range(0, len(readings), size):
            block = readings[start : start + size]
            while lab and (lab[-1].reported or lab[-1].drawn) <= block.time[-1]:
                engine.feed(lab.pop())
            yield engine.feed(block)
            engine.answers()
            advance(len(block))
    for result in reversed(lab):
        engine.feed(result)
    yield engine.finish()


def estimates_frame(name: str, sensor: Sensor, estimates: Estimates) -> pl.DataFrame:
    def text(column: str) -> pl.Series:
        return pl.Series(column, getattr(estimates, column).tolist(), pl.String)

    def numbers(*columns: str) -> list[pl.Series]:
        return [pl.Series(column, getattr(estimates, column), nan_to_null=True) for column in columns]

    columns = [
        pl.Series("time", estimates.time).cast(pl.Datetime("ms", "UTC")),
        pl.repeat(name, len(estimates), dtype=pl.String, eager=True).alias("sensor"),
        text("asset"),
        text("batch"),
        *numbers("value", "lower", "upper", "raw", "bias"),
        pl.Series("status", STATUSES).gather(estimates.status),
        text("reason"),
        text("model"),
    ]
    if sensor.model.kind == "pls_da":
        columns += [text("label"), *numbers("score")]
    return pl.DataFrame(columns + (numbers("remaining", "remaining_lower") if sensor.reach is not None else []))


def backtest(engine: SensorEngine, recording: Recording, estimates: Iterator[Estimates] | None = None) -> Backtest:
    """`estimates` lets a caller watch the blocks of `play` go by."""
    name, sensor, learner = engine.trained.name, engine.sensor, engine.corrector.learner
    frame = pl.concat([estimates_frame(name, sensor, block) for block in estimates or play(engine, recording)])
    ledger = [entry for asset in engine.assets for entry in engine.history.ledger(asset)]
    paired = [(entry, entry.step.features) for entry in ledger if entry.step]
    unadapted = learner.model.predict(np.array([row for _, row in paired])) if paired else np.empty(0)
    outcomes = [row for (entry, _), own in zip(paired, unadapted, strict=True) if (row := learner.outcome(entry, own))]

    notes = list(recording.notes)
    if engine.trained.outdated_by(sensor, "model"):
        notes.append(f"`model` has changed since {engine.trained.version} was trained; train again to use it.")
    notes += [f"{count:,} readings were left out as {cause}." for cause, count in engine.refused.items()]
    unused = Counter(entry.note for entry in ledger if entry.state == "unused")
    notes += [f"{count:,} lab results were not learned from: {why}." for why, count in unused.items()]
    if held := sum(entry.state == "held" for entry in ledger):
        notes.append(f"{held:,} lab results were held back as implausible. They still count in the score.")
    first, last = engine.trained.record["span"]
    if outcomes and recording.readings.time[0] <= last and first <= recording.readings.time[-1]:
        notes.append("This data overlaps the training data in time. If it is the same data, the score flatters.")
    scores = scoring.scorecard(np.array(outcomes).reshape(-1, scoring.SPREAD + 1))
    return Backtest(frame, scores, len(outcomes), ledger, notes)
