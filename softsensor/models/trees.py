"""Boosted regression trees."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from softsensor.arrays import Floats, kernel
from softsensor.models.contract import Model
from softsensor.packing import storable

# Unsigned, so that the compiled walk need not test for negative positions.
NODE = np.uint32
Nodes = NDArray[np.uint32]


@storable
@dataclass(frozen=True)
class Trees(Model):
    """The nodes of all trees in one table. Tree t has its root at t, and the deepest trees come first."""

    feature: Nodes
    threshold: Floats  # infinite in a leaf
    left: Nodes  # the right child follows the left; a leaf points to itself
    value: Floats
    walking: Nodes  # how many trees there are, then how many go deeper than 1, 2, ... splits
    base: float

    def evaluate(self, rows: Floats) -> Floats:
        return _walk(rows, self.feature, self.threshold, self.left, self.value, self.walking, self.base)


@kernel
def _walk(
    rows: Floats, feature: Nodes, threshold: Floats, left: Nodes, value: Floats, walking: Nodes, base: float
) -> Floats:
    """Level by level and without branches, so that the processor works on many trees at once."""
    out = np.empty((len(rows), 1))
    at = np.empty(walking[0], NODE)
    for i in range(len(rows)):
        row = rows[i]
        for tree in range(len(at)):
            at[tree] = tree
        for trees in walking:
            for tree in range(trees):
                node = at[tree]
                at[tree] = left[node] + NODE(row[feature[node]] > threshold[node])
        total = base
        for node in at:
            total += value[node]
        for reading in row:
            if math.isnan(reading):
                total = np.nan
        out[i, 0] = total
    return out
