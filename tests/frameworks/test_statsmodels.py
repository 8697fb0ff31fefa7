"""Permutation importance on the real statsmodels, against its own fitted values and likelihoods."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import metrics as sk
from statsmodels.miscmodels.ordinal_model import OrderedModel

from bayesselect import PermutationImportance

NUMERIC = ["body mass", "age"]
FEATURES = ["site", "age", "body mass"]
TERMS = "Q('body mass') + age + site"


@pytest.mark.parametrize("prepend", [True, False])
def test_add_constant(mixed, agrees, prepend):
    results = sm.OLS(mixed.y, sm.add_constant(mixed[NUMERIC], prepend)).fit()

    def predict(table):
        return table[NUMERIC] @ results.params[NUMERIC] + results.params["const"]

    agrees(mixed, NUMERIC[::-1], "y", results, "r2", results.rsquared, predict)
    # An array's columns are called x1 and x2, which here are the names of the other ones.
    unnamed = sm.OLS(mixed.y.to_numpy(), sm.add_constant(mixed[NUMERIC].to_numpy(), prepend)).fit()
    renamed = mixed.rename(columns={"body mass": "x2", "age": "x1"})
    agrees(renamed, ["x2", "x1"], "y", unnamed, "r2", results.rsquared)


def test_formulas_and_the_scale_of_the_mean(mixed, agrees):
    results = smf.ols(f"y ~ {TERMS} + center(ward)", mixed).fit()
    agrees(mixed, FEATURES, "y", results, "r2", results.rsquared)
    for results in (
        smf.glm(f"count ~ {TERMS}", mixed, family=sm.families.Poisson()).fit(),
        smf.poisson(f"count ~ {TERMS}", mixed).fit(disp=0),
    ):
        mean = np.exp(results.model.exog @ results.params)
        agrees(mixed, FEATURES, "count", results, "r2", sk.r2_score(mixed["count"], mean))


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")])
def test_binomial_labels(mixed, agrees, labels):
    data = mixed.assign(flag=np.array(labels)[mixed.flag])
    results = smf.glm(f"flag ~ {TERMS}", data, family=sm.families.Binomial()).fit()
    logit = smf.logit(f"flag ~ {TERMS}", mixed).fit(disp=0)
    for table, model in (data, results), (mixed, logit):
        agrees(table, FEATURES, "flag", model, "neg_log_loss", logit.llf / len(data))
        agrees(table, FEATURES, "flag", model, "roc_auc", sk.roc_auc_score(mixed.flag, logit.predict()))
        agrees(table, FEATURES, "flag", model, "accuracy", np.trace(logit.pred_table()) / len(data))


def test_several_classes(mixed, agrees):
    data = mixed.assign(
        spaced=10 * mixed.code + 5, grade=pd.Categorical(mixed.band, ["low", "mid", "high"], ordered=True)
    )
    X = sm.add_constant(data[NUMERIC])
    for target, model in [
        ("spaced", smf.mnlogit(f"spaced ~ {TERMS}", data)),
        ("band", sm.MNLogit(data.band, X)),
        ("grade", sm.MNLogit(data.grade, X)),
        ("grade", OrderedModel(data.grade, data[NUMERIC], distr="logit")),
        ("grade", OrderedModel.from_formula(f"grade ~ {TERMS}", data)),
    ]:
        results = model.fit(method="bfgs", maxiter=500, disp=0)
        agrees(data, FEATURES, target, results, "neg_log_loss", results.llf / len(data))


def test_what_cannot_be_read_says_what_to_pass(mixed):
    data = mixed.assign(size=np.exp(mixed.y), misses=3)
    binomial = sm.families.Binomial()
    for target, model, message in [
        ("y", smf.ols("y ~ age", data), r"results that its fit\(\) returns"),
        ("size", smf.ols("np.log(size) ~ age", data).fit(), r"predicts np.log\(size\)"),
        ("count", smf.poisson("count ~ age", data, exposure=data.ward + 1).fit(disp=0), "exposure=table"),
        ("count", smf.glm("count + misses ~ age", data, family=binomial).fit(), "the share"),
        ("count", sm.GLM(data[["count", "misses"]], data[["age"]], binomial).fit(), "share of successes"),
        ("y", sm.tsa.AutoReg(data.y, 1, exog=data[["age"]]).fit(), "each row alone"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            PermutationImportance(data, ["age"], target, model, "r2")
