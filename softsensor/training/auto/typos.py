"""Finds gross mistakes among the training results, such as a slipped decimal point."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from softsensor.arrays import Bools, Floats
from softsensor.training.rehearsal import Rehearsal

NEIGHBOURS = 8
GROSS = 3.0  # times the miss that nine results in ten stay within: about five standard deviations
FACTOR = 4.0


def find_typos(rehearsal: Rehearsal, x: Floats, estimates: Floats | None = None) -> Bools:
    """Results that are off by a large factor, and that neither those with like inputs nor those next in time bear out.

    Without held-out estimates, the median of the results with like inputs stands in.
    """
    y = rehearsal.y
    if len(y) <= NEIGHBOURS:
        return np.zeros(len(y), bool)
    alike = np.sort(y[NearestNeighbors(n_neighbors=NEIGHBOURS).fit(x).kneighbors()[1]], axis=1)
    expected = np.median(alike, axis=1) if estimates is None else estimates
    miss = np.abs(y - expected)
    usual = np.quantile(miss, 0.9, method="lower")
    gross = (usual > 0) & (miss > GROSS * usual) & (miss > (1 - 1 / FACTOR) * np.maximum(abs(y), abs(expected)))
    unlike = np.maximum(alike[:, 1] - y, y - alike[:, -2]) > np.maximum(miss / 3, y.std() / 4)
    jumps = np.where(np.diff(rehearsal.run) == 0, np.abs(np.diff(y)), np.inf)
    alone = np.minimum(np.append(jumps, np.inf), np.append(np.inf, jumps)) > miss / 2
    return np.asarray(gross & unlike & alone)
