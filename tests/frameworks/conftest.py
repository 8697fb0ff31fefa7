import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def mixed():
    """Features of several types, one with a space in its name, and a response of each kind."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"body mass": rng.normal(size=300), "age": rng.normal(size=300)})
    data["site"] = pd.Categorical(rng.choice(list("uvw"), 300), list("wuv"))
    data["ward"] = rng.integers(4, size=300)
    signal = 2 * data["body mass"] + (data.site == "u") + 0.5 * (data.ward == 2)
    data["y"] = signal + rng.normal(size=300)
    return data.assign(
        flag=(data.y > 0) * 1,
        code=np.digitize(data.y, [-1, 1]),
        band=np.select([data.y < -1, data.y < 1], ["low", "mid"], "high"),
        count=rng.poisson(np.exp(0.4 * signal)),
    )


@pytest.fixture
def agrees():
    """Asserts that a model's baseline is a given score, and its importances those of a plain function."""
    from bayesselect import PermutationImportance

    def check(data, features, target, model, metric, score, predict=None, **options):
        found = PermutationImportance(data, features, target, model, metric, 3, **options)
        np.testing.assert_allclose(found.baseline[metric], score, rtol=1e-5)
        if predict is not None:
            plain = PermutationImportance(data, features, target, predict, metric, 3).to_frame()
            np.testing.assert_allclose(found.to_frame().importance[plain.index], plain.importance, atol=1e-5)
        return found

    return check
