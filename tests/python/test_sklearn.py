import pickle

import numpy as np
import pandas as pd
import pytest
import training_data as data
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from trainable import bits, unpack

from treadle import Model
from treadle.sklearn import Classifier, Regressor

# These two models take any width of input, so that hardly a check need be left out.
RULED_OUT = {
    Classifier: {},
    Regressor: {"check_regressor_multioutput": "it has five targets, and the model one output"},
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", RULED_OUT)
def test_scikit_learns_own_checks_pass(kind):
    estimator = kind(unpack(kind.__name__.lower()), epochs=20, batch_size=512)
    results = check_estimator(estimator, expected_failed_checks=RULED_OUT[kind], on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("name", ["dense", "convolution", "separable", "embedding"])
def test_a_classifier_gives_probabilities_for_any_kind_of_output(name):
    x, y, _ = data.draw(name)
    numbers = y.argmax(1) if y.ndim > 1 else y
    labels = np.array(["ant", "bee", "cat"])[numbers]
    classifier = Classifier(unpack(name), epochs=2, batch_size=8).fit(x, labels)
    model = Model(name)
    model.fit(x, y, epochs=2, batch_size=8, verbose=0)
    assert bits(classifier.model_) == bits(model)
    outputs = model.predict(x)
    if name == "convolution":
        outputs = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True)
    probabilities = pickle.loads(pickle.dumps(classifier)).predict_proba(x)
    np.testing.assert_allclose(probabilities[:, -outputs.shape[1] :], outputs, rtol=1e-5)
    assert set(classifier.predict(x)) <= set(labels)


def test_more_classes_than_outputs_are_refused():
    x, _, _ = data.draw("dense")
    with pytest.raises(ValueError, match="4 classes, but the model tells 3 apart"):
        Classifier(unpack("dense")).fit(x, np.arange(len(x)) % 4)


@pytest.mark.parametrize("column", ["text", np.nan, pd.NA])
def test_a_column_that_holds_no_numbers_is_named(column):
    x, y, _ = data.draw("dense")
    frame = pd.DataFrame(x, columns=[*"abcde"])
    classifier = Classifier(unpack("dense")).fit(frame, y)
    with pytest.raises(ValueError, match="column 'c'"):
        classifier.predict(frame.assign(c=column))
    with pytest.raises(ValueError, match="column 'c'"):
        classifier.fit(frame.assign(c=column), y)


def test_a_model_that_is_a_parameter_is_never_trained():
    model, (x, y, _) = Model(unpack("attention")), data.draw("attention")
    regressor = Regressor(model, epochs=2).fit(x, y)
    assert bits(clone(regressor).fit(x, y).model_) == bits(regressor.model_) != bits(model)


def test_a_grid_search_in_processes_finds_what_one_process_finds():
    x, y, _ = data.draw("dense")
    x = pd.DataFrame(x, columns=[*"abcde"])
    pipeline = make_pipeline(StandardScaler(), Classifier(unpack("classifier"), batch_size=8))
    search = GridSearchCV(pipeline, {"classifier__epochs": [0, 10]}, cv=2, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"classifier__epochs": 10}
    assert search.best_score_ == cross_val_score(search.best_estimator_, x, y, cv=2).mean() > 0.7
