"""Permutation importance on the real XGBoost, LightGBM and CatBoost, against their own predictions."""

import catboost
import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy import special
from sklearn import metrics as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from bayesselect import PermutationImportance

FITTED = ["body mass", "age", "site", "ward"]
REVERSED = FITTED[::-1]
NUMERIC = ["body mass", "age", "ward"]
XGB = {"nthread": 1, "max_depth": 3}
LGB = {"num_threads": 1, "verbose": -1}
CAT = {"iterations": 20, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def estimator(library, classifier=False, categorical=True):
    if library == "xgboost":
        kind = xgb.XGBClassifier if classifier else xgb.XGBRegressor
        return kind(n_estimators=20, enable_categorical=True, **XGB)
    if library == "lightgbm":
        return (lgb.LGBMClassifier if classifier else lgb.LGBMRegressor)(
            n_estimators=20, n_jobs=1, verbose=-1
        )
    kind = catboost.CatBoostClassifier if classifier else catboost.CatBoostRegressor
    return kind(cat_features=["site", "ward"], **CAT) if categorical else kind(**CAT)


def matrix(table, label=None):
    return xgb.DMatrix(table[FITTED], label, enable_categorical=True)


libraries = pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])


@libraries
def test_features_in_another_order_or_only_some(mixed, agrees, library):
    model = estimator(library).fit(mixed[FITTED], mixed.y)
    r2 = sk.r2_score(mixed.y, model.predict(mixed[FITTED]))
    agrees(mixed, REVERSED, "y", model, "r2", r2, lambda table: model.predict(table[FITTED]))
    agrees(mixed.astype({"ward": "Int64", "age": "Float64"}), ["age"], "y", model, "r2", r2)
    recoded = mixed.assign(site=mixed.site.cat.reorder_categories(list("uvw")))
    agrees(recoded, REVERSED, "y", model, "r2", r2)
    with pytest.raises(ValueError, match="missing the columns 'ward'"):
        PermutationImportance(mixed.drop(columns="ward"), ["age"], "y", model, "r2")


@libraries
@pytest.mark.parametrize("target", ["flag", "code", "band", "truth"])
def test_classifiers(mixed, agrees, library, target):
    data = mixed.assign(truth=mixed.y > 0)
    if library == "xgboost" and target == "band":  # It takes only codes
        data["band"] = 2 - data.code
    model = estimator(library, classifier=True).fit(data[FITTED], data[target])
    probabilities = model.predict_proba(data[FITTED])
    agrees(data, REVERSED, target, model, "neg_log_loss", -sk.log_loss(data[target], probabilities))
    accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == data[target])
    agrees(data, REVERSED, target, model, "accuracy", accuracy)


@libraries
def test_arrays_and_numbered_columns(mixed, agrees, library):
    model = estimator(library, categorical=False).fit(mixed[NUMERIC].to_numpy(), mixed.y)
    r2 = sk.r2_score(mixed.y, model.predict(mixed[NUMERIC].to_numpy()))
    agrees(mixed, NUMERIC, "y", model, "r2", r2)
    numbered = mixed.rename(columns=dict(zip(NUMERIC, [7, 3, 5])))
    model = estimator(library, categorical=False).fit(numbered[[7, 3, 5]], mixed.y)
    agrees(numbered, [3, 5, 7], "y", model, "r2", sk.r2_score(mixed.y, model.predict(numbered[[7, 3, 5]])))


@libraries
@pytest.mark.parametrize(
    "wrap", [make_pipeline, lambda m: GridSearchCV(m, {}, cv=2), lambda m: CalibratedClassifierCV(m, cv=2)]
)
def test_inside_a_wrapper(mixed, agrees, library, wrap):
    model = wrap(estimator(library, classifier=True, categorical=False)).fit(mixed[NUMERIC], mixed.flag)
    auc = sk.roc_auc_score(mixed.flag, model.predict_proba(mixed[NUMERIC])[:, 1])
    agrees(mixed, NUMERIC[::-1], "flag", model, "roc_auc", auc)


def test_boosters_after_early_stopping(mixed, agrees):
    train = mixed[:150]
    test = mixed[150:]
    options = {"num_boost_round": 100, "early_stopping_rounds": 5, "verbose_eval": False}
    first = xgb.train(XGB, matrix(train, train.y), evals=[(matrix(test, test.y), "test")], **options)
    assert first.best_iteration + 1 < first.num_boosted_rounds()
    second = lgb.train(
        {**LGB, "learning_rate": 0.5},
        lgb.Dataset(train[FITTED], train.y),
        valid_sets=[lgb.Dataset(test[FITTED], test.y)],
        callbacks=[lgb.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert second.best_iteration < second.num_trees()
    third = estimator("xgboost").set_params(n_estimators=100, early_stopping_rounds=5)
    third.fit(train[FITTED], train.y, eval_set=[(test[FITTED], test.y)], verbose=False)
    for model, predict in [
        (first, lambda table: first.predict(matrix(table))),
        (second, lambda table: second.predict(table[FITTED])),
        (third, lambda table: third.predict(table[FITTED])),
    ]:
        agrees(test, REVERSED, "y", model, "r2", sk.r2_score(test.y, predict(test)), predict, n_jobs=2)


@pytest.mark.parametrize(
    "objective", ["binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"]
)
def test_xgboost_objectives(mixed, agrees, objective):
    multi = objective.startswith("multi")
    target = "code" if multi else "flag"
    options = {**XGB, "objective": objective} | ({"num_class": 3} if multi else {})
    booster = xgb.train(options, matrix(mixed, mixed[target]), 5)
    margin = booster.predict(matrix(mixed), output_margin=True)
    probabilities = special.softmax(margin, axis=1) if multi else special.expit(margin)
    agrees(mixed, REVERSED, target, booster, "neg_log_loss", -sk.log_loss(mixed[target], probabilities))
    labels = margin.argmax(axis=1) if multi else margin > 0
    agrees(mixed, REVERSED, target, booster, "accuracy", np.mean(labels == mixed[target]))
    with pytest.raises(ValueError, match="Pass the codes"):
        PermutationImportance(mixed, FITTED, "band", booster, "accuracy")


@pytest.mark.parametrize("target, options", [("flag", {}), ("code", {"num_class": 3})])
def test_lightgbm_objectives_from_a_saved_model(mixed, agrees, target, options):
    objective = "multiclass" if options else "binary"
    trained = lgb.train(
        {**LGB, **options, "objective": objective}, lgb.Dataset(mixed[FITTED], mixed[target]), 5
    )
    booster = lgb.Booster(model_str=trained.model_to_string())
    log_loss = sk.log_loss(mixed[target], trained.predict(mixed[FITTED]))
    agrees(mixed, REVERSED, target, booster, "neg_log_loss", -log_loss)


def test_boosters_without_names(mixed, agrees):
    X = mixed[NUMERIC].to_numpy()
    first = xgb.train(XGB, xgb.DMatrix(X, mixed.y), 5)
    second = lgb.train(LGB, lgb.Dataset(X, mixed.y), 5)
    for booster, prediction in (first, first.predict(xgb.DMatrix(X))), (second, second.predict(X)):
        agrees(mixed, NUMERIC, "y", booster, "r2", sk.r2_score(mixed.y, prediction))
        with pytest.raises(ValueError, match="3 columns without names"):
            PermutationImportance(mixed, ["age"], "y", booster, "r2")


@pytest.mark.parametrize("loss", ["Poisson", "RMSEWithUncertainty", "Logloss", "CrossEntropy"])
def test_catboost_predicts_the_mean(mixed, agrees, loss):
    target = "flag" if loss in ("Logloss", "CrossEntropy") else "count"
    pool = catboost.Pool(mixed[FITTED], mixed[target], cat_features=["site", "ward"])
    model = catboost.CatBoost({**CAT, "loss_function": loss}).fit(pool)
    raw = model.predict(pool)
    if target == "flag":
        agrees(mixed, REVERSED, target, model, "neg_log_loss", -sk.log_loss(mixed.flag, special.expit(raw)))
    else:
        mean = np.exp(raw) if loss == "Poisson" else raw[:, 0]
        agrees(mixed, REVERSED, target, model, "r2", sk.r2_score(mixed[target], mean))
