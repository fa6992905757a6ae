"""Recorded data through the live engine, and the score that it earns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from softsensor.correction import scoring
from softsensor.correction.ledger import Entry
from softsensor.engine import SensorEngine, Trained
from softsensor.engine.history import numbered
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
    blocks: list[Estimates]  # as the engine gave them, if they were asked for


def play(engine: SensorEngine, recording: Recording, size: int | None = None) -> Iterator[Estimates]:
    """A lab result may go in early, since the engine keeps it until the step at which it was reported."""
    readings, lab = recording.readings, list(reversed(recording.lab))
    size = size or max(BLOCK_CELLS // (20 + len(engine.trained.channels) + len(engine.conditioner.features.names)), 1)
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


@dataclass(frozen=True)
class Part:
    """The replay of some of a sensor's assets."""

    frame: pl.DataFrame
    blocks: list[Estimates]
    ledger: list[Entry]
    outcomes: list[list[float]]
    refused: Counter[str]


def replay_part(sensor: Sensor, trained: Trained, recording: Recording, keep_blocks: bool = False) -> Part:
    engine, frames, blocks = SensorEngine(sensor, trained), [], []
    for block in play(engine, recording):
        frames.append(estimates_frame(trained.name, sensor, block))
        blocks += [replace(block, features=block.features[:, :0].copy())] if keep_blocks else []
    ledger = [entry for asset in engine.assets for entry in engine.history.ledger(asset)]
    paired = [(entry, entry.step.features) for entry in ledger if entry.step]
    unadapted = trained.model.predict(np.array([row for _, row in paired])) if paired else np.empty(0)
    outcomes = (engine.corrector.learner.outcome(one, own) for (one, _), own in zip(paired, unadapted, strict=True))
    return Part(pl.concat(frames), blocks, ledger, [row for row in outcomes if row], engine.refused)


def split_by_asset(recording: Recording, parts: int) -> list[Recording]:
    """Assets learn nothing from each other, so they can be replayed apart."""
    if parts < 2:
        return [recording]
    slot_of, slots = numbered(recording.readings.asset)
    return [
        replace(
            recording,
            readings=recording.readings[slots % parts == part],
            lab=[result for result in recording.lab if slot_of.get(result.asset, 0) % parts == part],
        )
        for part in range(min(parts, len(slot_of)))
    ]


def combine(sensor: Sensor, trained: Trained, recording: Recording, parts: Sequence[Part]) -> Backtest:
    ledger = sorted((entry for part in parts for entry in part.ledger), key=lambda entry: entry.asset)
    outcomes = np.array(sorted(row for part in parts for row in part.outcomes)).reshape(-1, scoring.SPREAD + 1)
    notes = list(recording.notes)
    if trained.outdated_by(sensor, "model"):
        notes.append(f"`model` has changed since {trained.version} was trained; train again to use it.")
    refused = sum((part.refused for part in parts), Counter[str]())
    notes += [f"{count:,} readings were left out as {cause}." for cause, count in refused.items()]
    unused = Counter(entry.note for entry in ledger if entry.state == "unused")
    notes += [f"{count:,} lab results were not learned from: {why}." for why, count in unused.items()]
    if held := sum(entry.state == "held" for entry in ledger):
        notes.append(f"{held:,} lab results were held back as implausible. They still count in the score.")
    first, last = trained.record["span"]
    if len(outcomes) and recording.readings.time[0] <= last and first <= recording.readings.time[-1]:
        notes.append("This data overlaps the training data in time. If it is the same data, the score flatters.")
    frame = pl.concat([part.frame for part in parts])
    if not (frame["time"].to_physical().diff() > 0).all():
        frame = frame.sort("time", "asset")
    blocks = [block for part in parts for block in part.blocks]
    return Backtest(frame, scoring.scorecard(outcomes), len(outcomes), ledger, notes, blocks)


def backtest(engine: SensorEngine, recording: Recording) -> Backtest:
    """A replay from the state that training left."""
    return combine(engine.sensor, engine.trained, recording, [replay_part(engine.sensor, engine.trained, recording)])
