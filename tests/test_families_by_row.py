"""Auxiliary parameters that vary by row, against the same family taken one row at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesselect.families.registry import ALL_FAMILIES

ROWS = 6
ONES = np.ones(ROWS)


@pytest.mark.parametrize(
    "name, levels, widths",
    [
        ("gaussian", [-0.5], [ROWS]),
        ("lognormal", [-0.5], [ROWS]),
        ("t", [-0.5, 1.5], [ROWS, 1]),
        ("t", [-0.5, 1.5], [1, ROWS]),
        ("t", [-0.5, 1.5], [ROWS, ROWS]),
        ("gamma", [0.7], [ROWS]),
        ("beta", [2.0], [ROWS]),
        ("negativebinomial", [0.7], [ROWS]),
    ],
)
def test_each_row_has_its_own_parameters(name, levels, widths):
    rng = np.random.default_rng(0)
    family = ALL_FAMILIES[name](ALL_FAMILIES[name].safe_link)

    def point():
        aux = [rng.normal(level, 0.4, (3, width)) for level, width in zip(levels, widths)]
        return rng.normal(0.3, 0.4, (1, 3, ROWS)), aux

    def only(row, eta, aux):
        return eta[..., [row]], np.array([np.broadcast_to(values, (3, ROWS))[:, [row]] for values in aux])

    reference = point()
    model = point()
    y = family.sample(rng, *reference, ONES)[0].astype(float)
    local = family.expand(*model, family.target(*reference, ONES))
    assert all((local.curvature[a, a] > 0).all() for a in range(len(local.score)))
    for row in range(ROWS):
        alone = only(row, *model)
        single = family.expand(*alone, family.target(*only(row, *reference), ONES[:1]))
        assert_allclose(local.loss[:, [row]], single.loss, atol=1e-8)
        assert_allclose(np.array(local.score)[..., [row]], single.score, atol=1e-8)
        assert_allclose(
            family.log_density(y, *model, ONES)[:, [row]], family.log_density(y[[row]], *alone, ONES[:1])
        )
        assert_allclose(family.cdf(y, *model)[:, [row]], family.cdf(y[[row]], *alone))
        assert_allclose(family.expected(*model)[:, [row]], family.expected(*alone))
