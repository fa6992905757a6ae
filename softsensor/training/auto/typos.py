"""Finds gross mistakes among the training results, such as a slipped decimal point."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from softsensor.arrays import Bools, Floats
from softsensor.training.kinds.bases import moments
from softsensor.training.rehearsal import Rehearsal

NEIGHBOURS = 8
GROSS = 5.0  # times the miss that nineteen in twenty results stay within


def find_typos(rehearsal: Rehearsal, x: Floats) -> Bools:
    """Results far outside those with like inputs, and far from the results before and after them as well."""
    y = rehearsal.y
    if len(y) <= NEIGHBOURS:
        return np.zeros(len(y), bool)
    mean, gain = moments(x)
    alike = np.sort(y[NearestNeighbors(n_neighbors=NEIGHBOURS).fit((x - mean) * gain).kneighbors()[1]], axis=1)
    low, high = alike[:, 1], alike[:, -2]
    outside = np.maximum(low - y, y - high)
    usual = np.quantile(np.abs(y - np.median(alike, axis=1)), 0.95, method="lower")
    jumps = np.where(np.diff(rehearsal.run) == 0, np.abs(np.diff(y)), np.inf)
    alone = np.minimum(np.append(jumps, np.inf), np.append(np.inf, jumps)) > outside / 2
    return np.asarray(alone & (usual > 0) & (outside > GROSS * np.maximum(usual, (high - low) / 2)))
