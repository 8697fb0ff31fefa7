"""projpred's answers."""

import numpy as np
import pytest
from helpers import projection_case
from numpy.testing import assert_allclose, assert_array_equal

from bayesselect import ProjectionPredictive

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
every_case = pytest.mark.parametrize("name", ["gaussian", "bernoulli", "binomial", "poisson", "interaction"])


def run(name, validate):
    model, idata, expected = projection_case(name)
    ppi = ProjectionPredictive(model, idata)
    ppi.project(num_samples=200, num_clusters=1, validate_search="loo" if validate else False)
    return ppi, idata, expected


@every_case
def test_path_scores_and_coefficients(name):
    ppi, _, expected = run(name, validate=False)
    assert ppi[-1].term_names == expected["path"]
    assert_allclose(ppi.reference_model.elpd, expected["reference_elpd"], atol=0.02, rtol=0)
    assert_allclose([sub.elpd for sub in ppi], expected["elpd_search_not_validated"], atol=0.02, rtol=0)
    for label, mean in expected["size_2_mean"].items():
        variable, _, level = label.rstrip("]").partition("[")
        draws = ppi[2].idata.posterior[variable]
        draws = draws.sel({f"{variable}_dim": level}) if level else draws
        assert_allclose(
            [draws.mean(), draws.std(ddof=1)], [mean, expected["size_2_sd"][label]], atol=0.002, rtol=0
        )


@pytest.mark.parametrize("name", ["gaussian", "bernoulli"])
def test_validated_scores(name):
    ppi, _, expected = run(name, validate=True)
    assert_allclose([sub.elpd for sub in ppi], expected["elpd_search_validated"], atol=0.02, rtol=0)
    assert ppi.stability().loc[1].to_dict() == expected["first_term_share"]


@every_case
def test_all_terms_are_the_reference(name):
    ppi, idata, expected = run(name, validate=True)
    assert ppi[-1].term_names == expected["path"]
    assert_array_equal(ppi.compare().iloc[1][["elpd_diff", "dse"]], np.zeros(2))
    for variable, draws in idata.posterior.items():
        assert_allclose(ppi[-1].idata.posterior[variable], draws, rtol=1e-14)
