import numpy as np
import pytest

from softsensor.events import BAD, FAULT, GOOD, UNCERTAIN
from tests.engine.plant import engine, inputs, law, readings, result, run, seconds

VALUES = inputs(300, seed=5)


def estimates(values, *results, **settings):
    return run(engine(**settings), *results, readings(seconds(len(values)), values))


def broken(value, rows=slice(100, None), columns=1):
    values = VALUES.copy()
    values[rows, columns] = value
    return values


def test_healthy_inputs_are_good():
    out = estimates(VALUES)
    assert set(out.status) == {GOOD} and set(out.reason) == {""} and out.t2.max() < 1 and out.spe.max() < 1


@pytest.mark.parametrize(
    ("value", "word", "seen_after"),
    [
        (np.nan, "stale", 0),
        (FAULT, "reported bad", 0),
        (-1, "outside the physical range", 0),
        (VALUES[100:, 1] + 30, "wild", 0),
        (VALUES[100:, 1] * 1e300, "wild", 0),
        (VALUES[99, 1], "frozen", 12),
    ],
)
def test_a_failed_input_is_named_and_rebuilt(value, word, seen_after):
    ranged = ["a", {"b": {"range": [0, None]}}, "c", "d"]
    out, healthy = estimates(broken(value), inputs=ranged)[100 + seen_after :], estimates(VALUES)[100 + seen_after :]
    assert set(out.status) == {UNCERTAIN} and all(reason.startswith(f"b {word}") for reason in out.reason)
    assert np.abs(out.value - healthy.value)[20:].max() < 0.2
    assert (out.upper - out.lower > healthy.upper - healthy.lower).all()


def test_an_input_that_never_came_is_missing_and_not_zero():
    out = estimates(broken(np.nan, slice(None)))
    assert out.reason[0].startswith("b missing") and np.abs(out.value - law(VALUES)).max() < 0.3


def test_nothing_is_learned_from_a_rebuilt_row():
    out = estimates(broken(np.nan), result(150, law(VALUES[150]) + 1), model={"kind": "rpls"})
    np.testing.assert_array_equal(out.value, estimates(broken(np.nan), model={"kind": "rpls"}).value)


def test_most_inputs_failing_is_bad():
    out = estimates(broken(FAULT, columns=slice(3)))[100:]
    assert set(out.status) == {BAD} and np.isnan([out.value, out.lower, out.upper, out.raw]).all()


def test_a_spike_never_reaches_a_moving_mean():
    settings = {"derived": {"m": "mean(b, 20s)"}}
    out = estimates(broken(VALUES[100, 1] + 1.5, 100), **settings)
    assert out.reason[100].startswith("b spiking") and set(out.status[101:]) == {GOOD}
    assert np.abs(out.features - estimates(VALUES, **settings).features)[:, 4].max() < 0.01


def test_a_real_upset_keeps_its_values_and_is_good_once_the_lab_confirms_it():
    values = VALUES.copy()
    values[100:] += 6 * np.array([1, 0.8, -0.5, 0.1])
    unconfirmed = estimates(values)
    np.testing.assert_array_equal(unconfirmed.features, values)
    assert set(unconfirmed.status[100:]) == {UNCERTAIN} and "above the training range" in unconfirmed.reason[100]
    confirmed = estimates(values, *(result(i, law(values[i]), 5) for i in range(110, 300, 15)))
    assert set(confirmed.status[100:115]) == {UNCERTAIN} and (confirmed.status[200:] == GOOD).mean() > 0.9


def test_a_broken_correlation_names_its_input():
    values = broken(VALUES[100:, 2] + np.linspace(0, 0.6, 200), columns=2)
    out = estimates(values)[250:]
    assert (
        out.spe.min() > 1
        and set(out.status) == {UNCERTAIN}
        and all("c" in text.replace(",", " ").split() for text in out.reason)
    )


def test_an_undefined_formula_is_bad_for_that_step_alone():
    out = estimates(broken(VALUES[100, 0], 100), derived={"r": "(a - b) / (a - b) * c"})
    assert out.status[99:102].tolist() == [GOOD, BAD, GOOD] and np.isnan(out.value[100])


def test_a_negative_estimate_of_what_was_never_negative_is_not_good():
    out = estimates(VALUES, model={"kind": "linear", "coefficients": {"a": 1}, "intercept": -10})
    negative = out.value < 0
    assert negative.any() and set(out.status[negative]) == {UNCERTAIN} and set(out.status[~negative]) == {GOOD}
