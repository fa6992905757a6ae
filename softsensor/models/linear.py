"""A weighted sum of the features."""

from dataclasses import dataclass

from softsensor.arrays import Floats, project
from softsensor.models.contract import Model
from softsensor.packing import storable


@storable
@dataclass(frozen=True)
class Linear(Model):
    coefficients: Floats  # features × outputs
    intercepts: Floats  # one per output

    def evaluate(self, rows: Floats) -> Floats:
        return project(rows, self.coefficients) + self.intercepts
