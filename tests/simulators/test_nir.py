import numpy as np
import pytest

from softsensor_sim import simulate


@pytest.mark.parametrize("channels", [10, 700])
def test_channels_are_named_by_wavelength(channels):
    names = simulate("nir", 1, channels=channels).data.columns[2:]
    assert (len(names), names[0], names[-1]) == (channels, "nir_1100", "nir_2500")


def test_spectra_tell_each_constituent_and_scatter_correction_helps():
    known, unseen = simulate("nir", channels=40), simulate("nir", 10, seed=2, channels=40)

    def errors(correct):
        x, new = (np.c_[correct(h.data[:, 2:].to_numpy()), np.ones(h.data.height)] for h in (known, unseen))
        truth = unseen.truth[:, 2:].to_numpy()
        return (new @ np.linalg.lstsq(x, known.truth[:, 2:].to_numpy())[0] - truth).std(axis=0) / truth.std(axis=0)

    def scale_by_slopes(spectra):
        slopes = np.diff(spectra)
        return slopes / slopes.std(axis=1, keepdims=True)

    assert (errors(scale_by_slopes) < 0.2).all()
    assert (errors(scale_by_slopes) < errors(np.asarray)).all()
