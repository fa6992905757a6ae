"""`kind: auto`. Fits simple and rich models, and weighs each by its held-out error after bias correction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.arrays import Floats, Ints
from softsensor.models.blend import Blend
from softsensor.models.linear import Linear
from softsensor.models.wrappers import Selected
from softsensor.progress import progress
from softsensor.settings.models import Pls
from softsensor.signals.features import configured_formulas
from softsensor.training import kinds
from softsensor.training.auto.candidates import Pool, gather
from softsensor.training.auto.members import Member, Results, fit_pls, fit_process, fit_trees
from softsensor.training.auto.spectra import fit_spectrum
from softsensor.training.auto.typos import find_typos
from softsensor.training.bias import Replay
from softsensor.training.kinds.bases import pca_basis
from softsensor.training.kinds.folds import subset
from softsensor.training.kinds.screening import constant, screen
from softsensor.training.paired import Paired
from softsensor.training.rehearsal import Rehearsal
from softsensor.training.samples import Fit

K = dict(pm=2, least=0.03, skip="", margin=0, cache=None)
FOLDS = 5
MOST_RESULTS = 4000
FEWEST_FOR_CURVES = 12
MOST_DIRECTIONS = 10


def fit_auto(paired: Paired) -> tuple[list[str], Fit]:
    """The formulas that were chosen, and the fit that takes them."""
    own = configured_formulas(paired.sensor)
    samples, whole = paired.samples(own), Rehearsal.of(paired)
    if not whole.batches:
        samples = replace(samples, fold=np.arange(len(whole.y)) * 2 * FOLDS // len(whole.y) % FOLDS)
    screened = screen(samples, with_gaps=False)
    if constant(screened.samples.y)[0]:
        return own, kinds.fit(Pls(), samples)
    rehearsal = whole[screened.rows]
    pool = gather(paired, screened, rehearsal)
    overview = pool.x[:, np.concatenate([pool.present, *pool.spectra])]
    basis = pca_basis(overview, rehearsal.y[:, None], MOST_DIRECTIONS, True)
    typos = find_typos(rehearsal, basis.scores(overview)) 
    rows = np.flatnonzero(~typos)
    results = Results(rehearsal[rows], subset(screened.samples, rows).fold)
    pool = replace(pool, x=pool.x[rows])
    recipes = {k: v for k, v in _recipes(pool, results) if k not in K["skip"].split(",")}
    members = {}
    with threadpool_limits(1), progress("Fitting models", len(recipes)) as advance:
        for name, (columns, learn) in recipes.items():
            go = lambda: learn(np.ascontiguousarray(pool.x[:, columns]))
            member = K["cache"](name, go) if K["cache"] else go()
            members[name] = replace(member, columns=columns[member.columns])
            advance(1)
    weights = _weights(results.rehearsal, np.column_stack([one.held_out for one in members.values()]))
    chosen = {name: weight for name, weight in zip(members, weights, strict=True) if weight}
    kept, weights = [members[name] for name in chosen], weights[weights > 0]

    seen = np.concatenate([pool.present, *pool.spectra])
    used = np.concatenate([np.arange(len(own)), np.arange(len(pool.formulas), pool.x.shape[1]), seen, *(one.columns for one in kept)])
    used = np.unique(used)
    loadings = basis.rotations.T / np.sqrt(basis.scores(overview).var(axis=0).mean())
    directions = Selected(used.searchsorted(seen), Linear(np.ascontiguousarray(loadings), -basis.mean @ loadings))
    doubts = np.sqrt(0.8 * weights + 0.2 / len(weights))
    mixing = np.column_stack([weights, (np.eye(len(weights)) - weights[:, None]) * doubts])
    model = Blend([Selected(used.searchsorted(one.columns), one.model) for one in kept], mixing, directions)
    outputs = model.outputs(np.column_stack([one.held_out for one in kept]), pool.x[:, used])
    held_out = np.full((len(paired.y), outputs.shape[1]), np.nan)
    held_out[screened.rows[rows]] = outputs
    formulas = [pool.formulas[j] for j in used if j < len(pool.formulas)]
    notes = [*screened.notes, " ".join(f"{k} {v:.2f}" for k, v in chosen.items()) + f" typos {typos.sum()} feats {len(formulas)}"]
    return formulas, Fit(model, held_out, notes)


def _recipes(pool: Pool, results: Results) -> Iterator[tuple[str, tuple[Ints, Callable[[Floats], Member]]]]:
    curves = len(results.fold) >= FEWEST_FOR_CURVES
    present, everything = pool.present, np.concatenate([pool.present, pool.past])

    def gaussian(columns: Ints, curved: bool, **options: float) -> tuple[Ints, Callable[[Floats], Member]]:
        return columns, partial(fit_process, results, kin=pool.kin(columns), curved=curved, **options)

    if len(present):
        yield "Pp", (present, partial(fit_pls, results, most=12))
        yield "Lp", gaussian(present, False)
        if curves:
            yield "Np", gaussian(present, True)
            yield "T", (everything, partial(fit_trees, results))
    if len(pool.age) and curves:
        yield "Na", gaussian(pool.age, True)
    if len(pool.past):
        yield "Ph", (everything, partial(fit_pls, results, most=12))
        yield "Lh", gaussian(everything, False)
        yield "Nh", gaussian(everything, True, per_interval=1)
        yield "Nr", gaussian(everything, True, root=True)
    for spectrum in pool.spectra:
        columns = np.concatenate([spectrum, np.setdiff1d(present, spectrum)])
        for normalise, derivative, curved in [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 0, 1), (0, 2, 1), (1, 2, 1)]:
            if curves or not curved:
                learn = partial(fit_spectrum, results, channels=len(spectrum), normalise=bool(normalise), derivative=derivative, curved=bool(curved))
                yield f"S{normalise}{derivative}{curved}", (columns, learn)


def _weights(rehearsal: Rehearsal, estimates: Floats) -> Floats:
    """Fitted stacking weights follow the flukes of a few batches. These depend only on each member's own error."""

    def shares(errors: Floats) -> Floats:
        errors = errors + 1e-12 * rehearsal.y.var()
        weights = (errors.min() / errors) ** K["pm"]
        weights[weights < K["least"] * weights.sum()] = 0
        return np.asarray(weights / weights.sum())

    first = shares(np.mean((estimates - rehearsal.y[:, None]) ** 2, axis=0))
    bias = Replay(rehearsal, (estimates @ first)[:, None]).kalman()
    return shares(np.array([Replay(rehearsal, one[:, None]).error(bias) for one in estimates.T]))
