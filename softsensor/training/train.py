"""From a recording to a trained sensor."""

from dataclasses import asdict, dataclass

import numpy as np

from softsensor.correction.learning import Target
from softsensor.correction.scoring import score
from softsensor.engine import Trained
from softsensor.errors import DataError
from softsensor.events import Recording
from softsensor.models.contract import Classifier
from softsensor.settings.sensor import Sensor
from softsensor.signals.features import configured_formulas
from softsensor.training import kinds
from softsensor.training.auto import fit_auto
from softsensor.training.bias import Correction, tune_bias, usual_result
from softsensor.training.course import learn_course
from softsensor.training.paired import Paired
from softsensor.training.samples import Fit, Samples


@dataclass(frozen=True)
class Training:
    """A trained sensor, with all that its report shows."""

    trained: Trained
    paired: Paired
    samples: Samples
    fit: Fit
    correction: Correction


def train_sensor(name: str, sensor: Sensor, recordings: dict[str, Recording]) -> Training:
    others = [recordings[target].lab for target in sensor.targets if target != name]
    paired = Paired(sensor, recordings[name], others)
    if not len(paired.y) and sensor.model.kind != "linear":
        column = sensor.lab.column or sensor.lab.field or name
        raise DataError(f"there are no lab results: give --lab a file with the column {column!r}")
    if sensor.model.kind == "auto":
        formulas, fit = fit_auto(paired)
        samples = paired.samples(formulas)
    else:
        formulas = configured_formulas(sensor)
        samples = paired.samples(formulas)
        fit = kinds.fit(sensor.model, samples)
    correction = tune_bias(paired, fit)
    record = _record(paired, fit, correction)
    profile, settings = paired.profile(formulas, fit.model), sensor.model_dump(mode="json", exclude_unset=True)
    target = _target(paired, fit, correction)
    trained = Trained(
        name, settings, profile, fit.model, correction.filters, target, learn_course(paired), record=record
    )
    return Training(trained, paired, samples, fit, correction)


def _target(paired: Paired, fit: Fit, correction: Correction) -> Target:
    y = np.delete(paired.y[:, 0], fit.findings.get("mistyped", []))
    if not len(y):
        return Target(np.nan, np.inf, -np.inf, validated=False)
    if isinstance(fit.model, Classifier):
        return Target(usual_result(y, fit.model), np.inf, 0.0, validated=False)
    validated = bool(np.isfinite(correction.corrected).any())
    return Target(float(y.mean()), float(y.std()) or np.inf, float(y.min()), validated)


def _record(paired: Paired, fit: Fit, correction: Correction) -> dict[str, object]:
    corrected = correction.corrected
    contenders = {"corrected": corrected, "uncorrected": fit.held_out[:, 0], "last lab result": correction.last_lab}
    scored = np.isfinite(corrected)
    return {
        "span": [int(paired.steps.time.min()), int(paired.steps.time.max())],
        "steps": len(paired.run),
        "batches": int(paired.run[-1]) + 1 if paired.sensor.batch else 0,
        "results": len(paired.y),
        "scores": {name: asdict(score(paired.y[scored, 0], own[scored])) for name, own in contenders.items()},
        "notes": paired.notes + fit.notes + correction.notes,
        "equation": fit.findings.get("equation"),
    }
