import numpy as np
import polars as pl
import pytest

from softsensor_sim import force_waveform, simulate
from softsensor_sim.turning import FORCES, mean_forces


def test_each_tool_wears_from_new_to_past_its_limit():
    for tool in simulate("turning", 4).truth.partition_by("tool"):
        assert tool["wear"][0] < 0.01
        assert tool["wear"].is_sorted()
        assert 0.3 < tool["wear"][-1] < 0.35


def test_twice_the_speed_gives_an_eighth_of_the_life():
    slow, fast = (simulate("turning", 1, speed=(v, v), feed=(0.2, 0.2), depth=(1, 1)).data for v in (120, 240))
    assert slow.height / fast.height == pytest.approx(8, rel=0.01)


def test_force_ratios_tell_wear_under_unseen_conditions():
    def candidates(history):
        return history.data.select(pl.col("fy") / pl.col("fx"), pl.col("fz") / pl.col("fx"), one=1.0).to_numpy()

    known, unseen = simulate("turning"), simulate("turning", 3, seed=2, speed=(235, 250), depth=(2.2, 2.6))
    assert unseen.data["speed"].min() > known.data["speed"].max()
    assert unseen.data["depth"].min() > known.data["depth"].max()
    coefficients = np.linalg.lstsq(candidates(known), known.truth["wear"].to_numpy())[0]
    errors = candidates(unseen) @ coefficients - unseen.truth["wear"].to_numpy()
    assert np.sqrt(np.mean(errors**2)) < 0.4 * unseen.truth["wear"].std()


def test_a_waveform_has_air_at_both_ends_and_the_mean_force_between():
    block = force_waveform(0.2, seconds=2, rate=4000, air=0.25)
    for name, mean in zip(FORCES, mean_forces(200, 0.2, 1.5, 0.2), strict=True):
        before, cut, after = np.split(block[name], [1000, 7000])
        assert len(after) == 1000
        assert np.abs([before, after]).max() < 10
        assert cut.min() > mean / 2
        assert cut.mean() == pytest.approx(mean, rel=0.005)


def test_chatter_grows_with_wear():
    new, worn = (np.abs(np.fft.rfft(force_waveform(wear, air=0)["fy"])) for wear in (0.02, 0.3))
    assert 100 + worn[100:].argmax() == 620
    assert worn[620] > 4 * new[620]
