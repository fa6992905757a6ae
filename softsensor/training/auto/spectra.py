"""Finds a spectrum among the inputs, and fits members to it."""


import numpy as np
from scipy.ndimage import median_filter
from sklearn.utils.extmath import randomized_svd

from softsensor.arrays import Floats, Ints
from softsensor.models.blend import Spectral
from softsensor.models.linear import Linear
from softsensor.signals.spectra import USUAL_WINDOW, savitzky_golay, savitzky_golay_weights, snv
from softsensor.training.auto.members import Member, Results, fit_pls, fit_process
from softsensor.training.auto.process import kinship
from softsensor.training.kinds.bases import moments

FEWEST_CHANNELS = 20
ALIKE = 0.9  # correlation of neighbouring channels
MOST_SCORES, MOST_COMPONENTS = 24, 20


def find_spectrum(z: Floats) -> Ints:
    """The stretch of standardised columns in which most move with their neighbours, if it is long."""
    linked = np.flatnonzero(median_filter(np.mean(z[:, 1:] * z[:, :-1], axis=0), 9, mode="constant") > ALIKE)
    if len(linked) < FEWEST_CHANNELS or 2 * len(linked) < linked[-1] - linked[0]:
        return np.empty(0, np.int64)
    return np.arange(linked[0], linked[-1] + 2)


def fit_spectrum(results: Results, x: Floats, channels: int, normalise: bool, derivative: int, curved: bool) -> Member:
    """The spectrum fills the first columns of `x`. Its derivative is linear, and so folds into the loadings."""
    spectra, others = np.ascontiguousarray(x[:, :channels]), x[:, channels:]
    spectra, weights = np.nan_to_num(snv(spectra)) if normalise else spectra, savitzky_golay_weights(USUAL_WINDOW, derivative)
    derived = savitzky_golay(spectra, weights)
    count = min(MOST_SCORES if curved else 3 * MOST_COMPONENTS, len(x) // 2 if curved else len(x) - 1, channels)
    _, sizes, axes = randomized_svd(derived - derived.mean(axis=0), count, random_state=0)
    loadings = _before_derivative(axes, weights)
    scores = spectra @ loadings
    features, sizes = np.hstack([scores, others]), sizes / sizes[0] + 1e-12
    if curved:
        # Halfway to equal variances: faint components often carry the signal, but most are noise.
        gain = moments(features)[1] * np.concatenate([np.sqrt(sizes / sizes.mean()), np.ones(others.shape[1])])
        signals = np.arange(features.shape[1])
        member = fit_process(results, features, kinship(signals, signals >= count), True, gain=gain)
        used = member.columns[member.columns < count]
        columns = np.concatenate([np.arange(channels), member.columns[len(used) :] - count + channels])
        return Member(Spectral(normalise, np.ascontiguousarray(loadings[:, used]), member.model), columns, member.held_out)
    member = fit_pls(results, scores, min(MOST_COMPONENTS, count), scale=False)
    assert isinstance(member.model, Linear)
    inner = Linear(np.ones((1, 1)), member.model.intercepts)
    return Member(Spectral(normalise, loadings @ member.model.coefficients, inner), np.arange(channels), member.held_out)


def _before_derivative(axes: Floats, weights: Floats) -> Floats:
    """Loadings that give from a spectrum what `axes` give from its derivative."""
    width = axes.shape[1]
    blocks = (np.eye(min(500, width - start), width, start) for start in range(0, width, 500))
    return np.vstack([savitzky_golay(block, weights) @ axes.T for block in blocks])
