"""The scikit-learn estimators."""

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from kxnn.models import MODELS
from kxnn.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([Regressor(), Classifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_in_a_pipeline_and_through_joblib(name, houses, sold, tmp_path):
    pipeline = make_pipeline(FunctionTransformer(), Classifier(name)).fit(houses, sold)
    assert pipeline.score(houses, sold) > 0.8
    joblib.dump(pipeline, tmp_path / "p.joblib")
    assert_array_equal(
        joblib.load(tmp_path / "p.joblib").predict_proba(houses), pipeline.predict_proba(houses)
    )


def test_search_in_two_processes(houses, prices):
    search = GridSearchCV(
        Regressor(), {"model": ["gamnet", "gaminet"]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(houses, prices).best_params_ == {"model": "gaminet"}
    assert (
        np.min(cross_val_score(Regressor(monotone={"area": "increasing"}), houses, prices, cv=3))
        > 0.9
    )


def test_exposure_reaches_scoring_by_metadata_routing(houses, prices):
    years = np.linspace(0.1, 5, len(prices))
    claims = np.random.default_rng(0).poisson(years * np.abs(prices) / 50)
    search = GridSearchCV(
        Regressor(family="poisson"),
        {"model": ["gamnet"]},
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    )
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(houses, claims, exposure=years).best_score_ > 0.8
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(houses, claims, exposure=years)


def test_a_refused_fit_leaves_the_estimator_whole(houses, prices):
    estimator = Regressor("gamnet").fit(houses, prices)
    with pytest.raises(ValueError, match="900 rows"):
        estimator.fit(houses.assign(new=1.0), prices[:5])
    assert estimator.score(houses, prices) > 0.8
