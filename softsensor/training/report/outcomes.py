"""Lab results beside the estimates that could not yet know them, in one form for training and for a replay."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from softsensor.arrays import Floats, Ints
from softsensor.backtest import Backtest
from softsensor.correction.scoring import Score, score
from softsensor.settings.models import PlsDa
from softsensor.settings.sensor import Sensor

if TYPE_CHECKING:
    from softsensor.training.train import Training

FEWEST_RUNS = 5  # with fewer, the results are grouped in blocks of time
BLOCKS = 10


@dataclass(frozen=True)
class Outcomes:
    """A run is one batch, or one asset's whole record. Both frames are in order of `run`, then `time` in ms."""

    sensor: Sensor
    results: pl.DataFrame  # run, asset, batch, time, result, value, raw, last_lab, unsampled
    track: pl.DataFrame  # run, asset, batch, time, value, raw; from a replay also lower, upper and status

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, column: str) -> Floats:
        return self.results[column].to_numpy()

    @property
    def classes(self) -> list[str]:
        return self.sensor.model.classes if isinstance(self.sensor.model, PlsDa) else []

    @property
    def by_run(self) -> bool:
        return self.results["run"].n_unique() >= FEWEST_RUNS

    @property
    def groups(self) -> Ints:
        """Neighbouring errors resemble each other, so a whole run or block of time counts as one piece of evidence."""
        if self.by_run:
            return np.unique(self.results["run"].to_numpy(), return_inverse=True)[1]
        return np.arange(len(self)) * min(BLOCKS, len(self)) // max(len(self), 1)

    @property
    def scores(self) -> dict[str, Score]:
        columns = {"corrected": "value", "uncorrected": "raw", "last lab result": "last_lab"}
        return {name: score(self["result"], self[column]) for name, column in columns.items()}

    def losses(self, estimates: Floats) -> Floats:
        return (estimates != self["result"]).astype(float) if self.classes else (estimates - self["result"]) ** 2

    def error(self, losses: Floats) -> float:
        """The RMSE or, for classes, the share of wrong answers."""
        return float(losses.mean() ** (1 if self.classes else 0.5))


def held_out(training: "Training") -> pl.DataFrame:
    """One row for each lab result of a training, with nulls where it has no held-out estimate."""
    paired, raw, correction = training.paired, training.fit.held_out[:, 0], training.correction
    classes = isinstance(paired.sensor.model, PlsDa)
    columns = {
        "run": paired.run[paired.drawn],
        "asset": pl.Series(list(paired.assets)).gather(paired.steps.slot[paired.drawn]),
        "batch": pl.Series([paired.batch_names[code] for code in paired.steps.batch[paired.drawn]], dtype=pl.String),
        "time": paired.steps.time[paired.drawn],
        "result": paired.y[:, 0],
        "value": raw if classes else correction.corrected,
        "raw": raw,
        "last_lab": correction.last_lab.round() if classes else correction.last_lab,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def of_training(sensor: Sensor, results: pl.DataFrame) -> Outcomes:
    """`results` are rows of `held_out`."""
    scored = _marked(results.drop_nulls(["value", "last_lab"]))
    return Outcomes(sensor, scored, scored)


def of_replay(sensor: Sensor, backtest: Backtest) -> Outcomes:
    columns = "asset", "batch", pl.col("time").dt.epoch("ms"), "value", "raw", "lower", "upper", "status"
    track = backtest.estimates.select(columns).sort("asset", maintain_order=True)
    track = track.with_columns(run=pl.struct("asset", "batch").rle_id())
    rows = [(entry.asset, step.time, entry.value, step.last_lab) for entry in backtest.ledger if (step := entry.step)]
    schema = pl.Schema({"asset": pl.String(), "time": pl.Int64(), "result": pl.Float64(), "last_lab": pl.Float64()})
    results = pl.DataFrame(rows, schema, orient="row").join(track, ["asset", "time"]).sort("run", "time", "result")
    return Outcomes(sensor, _marked(results).drop_nulls("value"), track)


def _marked(results: pl.DataFrame) -> pl.DataFrame:
    """Until a run's first result comes there is nothing to hold, and `last_lab` stays at a first guess."""
    return results.with_columns(unsampled=pl.col("last_lab") == pl.col("last_lab").first().over("run"))
