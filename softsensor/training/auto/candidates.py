"""The features that `auto` may choose from: each signal now and in the past, and the batch's age."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from softsensor.arrays import Floats, Ints
from softsensor.settings.formulas import BATCH_AGE
from softsensor.signals.features import configured_formulas
from softsensor.training.auto.process import kinship
from softsensor.training.auto.spectra import FEWEST_CHANNELS, find_spectrum
from softsensor.training.kinds.bases import moments
from softsensor.training.kinds.folds import spread
from softsensor.training.kinds.screening import Screened, constant
from softsensor.training.paired import Paired
from softsensor.training.rehearsal import Rehearsal

K = dict(blags=0, lags=12, chg=0)
USUAL_HORIZON, LONGEST_HORIZON = 64, 1000  # steps
RUN_IN_HORIZONS = 25  # estimates are uncertain until the longest lag has filled, so it must be short beside a run
MOST_SMOOTHINGS = 5
MOST_SIGNALS, MOST_FOLLOWED = 200, 40  # of these, the past is tried; both go by correlation with the target
STAND_INS = 8  # channels that stand for a spectrum as signals
FEWEST_FOR_THE_PAST = 15  # lab results


@dataclass(frozen=True)
class View:
    """A way to look at a signal."""

    formula: str  # with {} for the signal
    words: str
    steps_back: float = 0  # to the middle of what it sees; 0 for the present, and for the whole batch


NOW = View("{}", "now")
ROOT_OF_AGE = f"sqrt({BATCH_AGE})"


def past_views(paired: Paired, every: float) -> list[View]:
    batches, lengths = paired.sensor.batch is not None, np.bincount(paired.run)
    run = float(np.median(lengths[paired.run]))
    horizon = min(run / RUN_IN_HORIZONS, np.clip(every / paired.period, USUAL_HORIZON, LONGEST_HORIZON))
    views = []
    lags = K["blags"] if batches else K["lags"]
    if horizon >= 2 and lags:
        # Windows that tile the past, and widen with distance.
        edges = np.unique(np.geomspace(1, horizon, lags + 1).round().astype(int)).tolist()
        for lag, end in zip(edges, edges[1:], strict=False):
            formula = f"lag({{}}, {lag})" if end == lag + 1 else f"lag(mean({{}}, {end - lag}), {lag})"
            views.append(View(formula, "lag", (lag + end - 1) / 2))
    longest = min(run / (3 if batches else 10), 10 * LONGEST_HORIZON if batches else 5 * horizon)
    if longest >= 3:
        count = min(MOST_SMOOTHINGS, 1 + int(np.log(longest / 3) / np.log(3) + 0.5))
        views += [View(f"smooth({{}}, {steps:.0f})", "smooth", steps) for steps in np.geomspace(3, longest, count)]
    if batches:
        views += [View("total({})", "total"), View("batch_mean({})", "batch mean")]
        if K["chg"]: views += [View("change({})", "change")]
    return views


@dataclass(frozen=True)
class Pool:
    """Every candidate's value at each lab result. Columns are the formulas, then any spectra that the settings name."""

    formulas: list[str]
    x: Floats
    signal: Ints  # for each column, the one that holds its signal's present value
    view: Ints  # for each column, its place in `views`
    views: list[View]
    present: Ints  # the columns of signals now, and of the age
    past: Ints
    age: Ints
    spectra: list[Ints]

    def kin(self, columns: Ints) -> Floats:
        return kinship(self.signal[columns], self.view[columns])


def gather(paired: Paired, screened: Screened, rehearsal: Rehearsal) -> Pool:
    """`screened` holds the features that the settings name."""
    own, x, usable = configured_formulas(paired.sensor), screened.samples.x, screened.columns
    names = np.array(screened.samples.names)
    declared = [paired.sensor.layout(paired.channels)[name] for name, one in paired.sensor.inputs.items() if one.spectrum]
    plain = np.flatnonzero((usable < len(own)) & (names != BATCH_AGE))
    spectra = [plain[find_spectrum(_standard(x)[:, plain])], *(np.flatnonzero(np.isin(names, one)) for one in declared)]
    found, spectra = spectra[0], [one for one in spectra if len(one) >= FEWEST_CHANNELS]
    signals = np.setdiff1d(np.flatnonzero(names != BATCH_AGE), np.concatenate([found, *spectra]))
    if len(found) and _flows(paired, own[usable[found[len(found) // 2]]]):
        signals = np.union1d(signals, found[_most_distinct(x[:, found])])
    likeness = np.abs(_standard(rehearsal.y[:, None])[:, 0] @ _standard(x))[signals]
    signals = usable[signals[np.argsort(-likeness, kind="stable")][:MOST_SIGNALS]]

    views = [NOW, *(past_views(paired, rehearsal.every) if len(x) >= FEWEST_FOR_THE_PAST else [])]
    followed = signals[signals < len(own)][:MOST_FOLLOWED].tolist()
    added = [(view.formula.format(own[j]), j, k) for k, view in enumerate(views) if k for j in followed]
    past = len(own) + np.arange(len(added))
    age = len(own) + len(added) + np.arange(2 * rehearsal.batches)
    added += [(formula, -1, 0) for formula in (BATCH_AGE, ROOT_OF_AGE) if rehearsal.batches]
    formulas = own + [formula for formula, _, _ in added]
    values = paired.features(formulas, paired.drawn[screened.rows])[1]

    def moved(columns: Ints) -> Ints:
        return columns + len(added) * (columns >= len(own))

    def varying(columns: Ints) -> Ints:
        return columns[np.isfinite(values[:, columns]).all(axis=0) & ~constant(values[:, columns])]

    signal, view = np.arange(values.shape[1]), np.zeros(values.shape[1], np.int64)
    signal[len(own) : len(formulas)], view[len(own) : len(formulas)] = np.array([one[1:] for one in added]).reshape(-1, 2).T
    present = varying(np.concatenate([np.sort(moved(signals)), age]))
    return Pool(formulas, values, signal, view, views, present, varying(past), varying(age), [moved(usable[one]) for one in spectra])


def _standard(x: Floats) -> Floats:
    mean, gain = moments(x)
    return (x - mean) * gain


def _flows(paired: Paired, formula: str) -> bool:
    """Whether one step resembles the next, as in a stream, and not as with separate samples."""
    values = paired.features([formula], np.arange(min(len(paired.run), 5000)))[1]
    return bool(np.nanmean(np.diff(values, axis=0) ** 2) < 0.2 * np.nanvar(values))


def _most_distinct(x: Floats) -> Ints:
    return np.asarray(qr(_standard(x[spread(len(x), 500)]), mode="r", pivoting=True)[1][:STAND_INS], np.int64)
