import numpy as np
import polars as pl
import pytest

from softsensor_sim import simulate
from softsensor_sim.fermenter import STATES, Charge, ferment
from tests.shared import shared

HOURS = np.arange(801) / 2


def batch(feed=0.0426, **charge):
    inputs = (np.full(len(HOURS), value) for value in (feed, 8.6, 30.0))
    return dict(zip(STATES, ferment(Charge(**charge), *inputs).T, strict=True))


def test_agrees_with_the_original_simulator():
    original = pl.read_csv(shared("data/pensim_original.csv")).filter(batch=10)
    hours = 400 - original["step"].max() + original["step"].to_numpy()
    ours = batch(np.interp(HOURS, hours, original["feed_L_h"]))
    for state, column in [("biomass", "biomass_g_L"), ("penicillin", "penicillin_g_L"), ("co2", "CO2_mmol_L")]:
        assert ours[state][-1] == pytest.approx(original[column][-1], rel=0.04)
    for state, column, most in [
        ("biomass", "biomass_g_L", 0.4),
        ("penicillin", "penicillin_g_L", 0.08),
        ("do", "DO_pct", 0.3),
    ]:
        assert np.sqrt(np.mean((np.interp(hours, HOURS, ours[state]) - original[column].to_numpy()) ** 2)) < most


@pytest.mark.parametrize(("temperature", "ph"), [(298.0, 5.0), (296.0, 4.8), (300.0, 5.2)])
def test_the_loops_reach_and_hold_their_set_points(temperature, ph):
    states = batch(temperature=temperature, ph=ph)
    assert (states["temperature"][0], states["ph"][0]) == pytest.approx((temperature, ph))
    assert np.abs(states["temperature"][HOURS >= 30] - 298).max() < 0.2
    assert np.abs(states["ph"][HOURS >= 30] - 5).max() < 0.1
    assert np.abs(states["ph"][HOURS >= 70] - 5).max() < 0.02
    # They hold against a load: growth gives off heat and acid.
    assert states["cooling"][-1] > 30
    assert states["base"].max() > 0.1


def test_feeding_begins_when_the_glucose_runs_out():
    states = batch()
    first = np.argmax(states["feed"] > 0)
    assert 43 <= HOURS[first] <= 46
    assert states["substrate"][first - 1] > 0.3 > states["substrate"][first]
    assert (states["feed"][first:] == 0.0426).all()


def test_a_starved_batch_stays_physical():
    states = batch(feed=0.0)
    assert all((values >= 0).all() for values in states.values())
    assert states["penicillin"][-1] < 0.01


def test_batches_cycle_through_three_levels_and_differ_within_each():
    truth = simulate("penicillin", 6).truth.group_by("batch", maintain_order=True)
    assert truth.first()["substrate"].to_list() == pytest.approx([15, 13, 17] * 2, rel=0.03)
    titres = truth.last()["penicillin"]
    assert titres.n_unique() == 6
    assert titres.is_between(1.2, 1.6).all()


def test_probes_are_as_noisy_as_the_original():
    late = simulate("penicillin", 1).data.tail(500)
    assert late["do"].diff().std() / np.sqrt(2) == pytest.approx(0.18, rel=0.15)
    assert late["co2"].diff().std() / np.sqrt(2) == pytest.approx(0.057, rel=0.15)
