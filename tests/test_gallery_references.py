"""The references of problems/ that rest on a solver or an expansion of their own."""

import numpy as np

from problems import boundary_layers, cavity_1000


def test_the_flow_elements_match_the_published_cavity():
    for found, published in cavity_1000.checks(cavity_1000.reference).values():
        np.testing.assert_allclose(found, published, atol=1e-5)


def test_the_matched_expansion_is_the_sum_of_the_sine_series():
    peclet, k = boundary_layers.PECLET, np.pi * np.arange(1, 400_000, 2)
    x = np.array([1e-3, 0.1, 0.5, 1 - 1e-5, 1 - 1e-6, 1 - 1e-7])[:, None]
    y = np.array([1e-5, 1e-4, 1e-3, 3e-3, 0.5, 1 - 1e-3])
    fast = peclet / 2 + np.hypot(peclet / 2, k)
    slow = -(k**2) / fast
    modes = np.expm1(slow) * np.exp(fast * (x - 1)) - np.expm1(slow * x)
    series = 4 * peclet / k**3 * modes @ np.sin(k[:, None] * y)
    np.testing.assert_allclose(boundary_layers.reference(x, y)["u"], series, atol=2e-6)
