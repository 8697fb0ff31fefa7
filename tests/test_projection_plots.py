"""The projection plots on each back end."""

import matplotlib.pyplot as plt
import pytest
from helpers import approximate_fit, drawn_text, simulated
from numpy.testing import assert_allclose

from bayesselect import ProjectionPredictive, plot_compare, plot_dist, plot_forest, plot_stability

NAME = r"$\cost_<b>$"


@pytest.fixture(scope="module")
def ppi():
    data = simulated().rename(columns={"x1": NAME})
    ppi = ProjectionPredictive(*approximate_fit(f"y ~ `{NAME}` + x2 + x3 + g", data))
    ppi.project()
    yield ppi
    plt.close("all")


@pytest.mark.parametrize("backend", ["matplotlib", "bokeh", "plotly"])
@pytest.mark.parametrize("draw", [plot_compare, plot_dist, plot_forest])
def test_back_ends_show_names_as_typed(ppi, draw, backend):
    plot = draw(ppi.compare() if draw is plot_compare else ppi, backend=backend)
    figure = plot.viz["figure"].item()
    assert plot.backend == backend
    if backend == "matplotlib":
        assert any(NAME in text for text in drawn_text(figure))
    elif backend == "plotly":
        assert "&#36;\\\\cost_&lt;b&gt;&#36;" in repr(figure.to_dict())


def test_stability_shows_names_as_typed(ppi):
    assert NAME in drawn_text(plot_stability(ppi))


@pytest.mark.parametrize("stats", ["elpd", "mlpd", "gmpd"])
@pytest.mark.parametrize("relative", [True, False])
def test_compare_draws_the_table(ppi, stats, relative):
    table = ppi.compare(stats)
    ax = plot_compare(table, relative, visuals={"ref_band": True}).viz["plot"].item()
    assert_allclose(ax.collections[-1].get_offsets()[:, 1], table[stats + "_diff" * relative][1:])


@pytest.mark.parametrize("kind", ["kde", "hist", "ecdf", "dot"])
def test_dist_options(ppi, kind):
    options = {"var_names": "x", "filter_vars": "like", "ci_prob": 0.5, "visuals": {"credible_interval": {}}}
    plot = plot_dist(ppi, [1, "x2"], True, kind=kind, **options)
    assert list(plot.data["model"]) == ["Reference", "1", "2"] and set(plot.data) == {"x2", "x3"}


def test_forest_options(ppi):
    plot = plot_forest(ppi, [0, 3], coords={"g_dim": ["c"]}, ci_kind="hdi", ci_probs=(0.3, 0.8))
    assert set(plot.data) == {"Intercept", NAME, "x2", "g"} and plot.data.sizes["g_dim"] == 1
    assert set(plot_forest(ppi, [2], var_names=["~sigma"]).data) == {"Intercept", NAME, "x2"}
    with pytest.raises(ValueError, match="submodels names 9"):
        plot_forest(ppi, [9])
