"""The path from readings to feature rows, which live running, replay and training all take."""

from dataclasses import dataclass

import numpy as np

from softsensor.arrays import Bools, Floats, Ints, PerAsset
from softsensor.packing import storable
from softsensor.settings.sensor import Input, Sensor
from softsensor.signals.alignment import Aligner, Steps
from softsensor.signals.continuity import BatchStarts, Continuity, Sequence
from softsensor.signals.features import Features
from softsensor.signals.health import Checked, Health, Limits
from softsensor.signals.program import Program


@storable
@dataclass(frozen=True)
class Profile:
    """What training settled about a sensor's signals."""

    channels: list[str]
    pause: int  # the longest usual time between readings
    limits: Limits
    starts: BatchStarts
    formulas: list[str]
    typical: Floats  # each feature's mean


@dataclass(frozen=True)
class Conditioned:
    steps: Steps
    checked: Checked
    features: Floats
    elapsed: Floats
    flags: Ints  # of continuity


def channel_settings(sensor: Sensor, channels: list[str]) -> list[Input]:
    signals = sensor.signals
    return [signals[name] for name, own in sensor.layout(channels).items() for _ in own]


class Stepper:
    """The part that needs no training: alignment, `running`, and each step's place in its batch."""

    def __init__(self, sensor: Sensor, channels: list[str], pause: int) -> None:
        self.aligner = Aligner(sensor, channel_settings(sensor, channels), pause)
        self.continuity = Continuity(sensor.period, pause, sensor.batch is not None)
        self._running = Program([sensor.running], channels, {}, None) if sensor.running else None
        self.state = [self.aligner.clocks, self.continuity.state, self.aligner.cells, *self.aligner.open_steps]

    def running_steps(self, steps: Steps) -> tuple[Steps, Sequence]:
        if not self._running:
            return steps, self.continuity.sequence(steps, np.ones(len(steps.time), bool))
        running = self._is_running(self._running, steps.values)
        return steps[running], self.continuity.sequence(steps, running)

    @staticmethod
    def _is_running(formula: Program, values: Floats) -> Bools:
        """An unknown state counts as running, so that a failed input shows in the estimates."""
        zeros = np.zeros(len(values))
        formula.state.reserve(1)
        known = np.where(np.isfinite(values), values, np.nan)
        running: Bools = formula(zeros.astype(np.int64), known, zeros, zeros, zeros > 0)[:, 0] != 0
        return running


class Conditioner:
    def __init__(self, sensor: Sensor, profile: Profile) -> None:
        self._profile = profile
        self.stepper = Stepper(sensor, profile.channels, profile.pause)
        self.health = Health(profile.limits, channel_settings(sensor, profile.channels), sensor.period or profile.pause)
        self.features = Features(sensor, profile.channels, profile.formulas)
        self.state: list[PerAsset] = [*self.stepper.state, self.health.state, self.features.program.state]

    def __call__(self, steps: Steps) -> Conditioned:
        steps, sequence = self.stepper.running_steps(steps)
        checked = self.health(steps.slot, steps.values, steps.age, sequence.follows)
        features = self.features(steps.slot, checked.values, sequence.age, sequence.elapsed, sequence.first)
        flags = self.stepper.continuity.flags(steps, sequence, checked, self.features.program, self._profile.starts)
        return Conditioned(steps, checked, features, sequence.elapsed, flags)
