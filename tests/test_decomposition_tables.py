"""The tables of `signal_noise` and `principal_components`, whose results are still tuples."""

import pickle

import numpy as np

import ppa_rs as ppa
from oracle import assert_close


def test_signal_noise_divides_each_variance():
    parts = ppa.signal_noise([[4.0, 0, 3], [0, 0, 0], [3, 0, 9]], split=2)  # r is 1/2.
    assert_close(parts.to_frame()["signal variance"].to_numpy(), [2, 0, 4.5])
    assert_close(parts.to_frame()["noise variance"].to_numpy(), [2, 0, 4.5])
    assert "50.0%" in repr(parts) and "<table>" in parts._repr_html_()
    x_mixing, *_ = pickle.loads(pickle.dumps(parts))
    assert np.array_equal(x_mixing, parts.x_mixing) and len(parts._asdict()) == 4


def test_principal_components_print_their_first_rows():
    found = ppa.principal_components(np.diag(np.arange(1.0, 26)))
    variances, _, entropy = found
    assert_close(found.to_frame()["running share"].to_numpy(), np.arange(25, 0, -1).cumsum() / 325)
    assert "5 more rows" in repr(found) and len(found.summary().splitlines()) == 27
    assert variances is found.variances and entropy is found[2]
