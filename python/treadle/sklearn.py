"""scikit-learn estimators for a model that `freeze --trainable` has written.

scores = cross_val_score(Classifier("model/", epochs=10), x, y, n_jobs=2)
"""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    message = "treadle.sklearn needs scikit-learn 1.6 or later: pip install 'treadle[sklearn]'"
    raise ImportError(message) from error

from ._description import Description
from ._model import Model
from ._native import Error
from ._rows import Rows, column_names
from .callbacks import Callback

if TYPE_CHECKING:
    from ._native import Array

__all__ = ["Classifier", "Regressor"]

_Self = TypeVar("_Self", bound="_Estimator")
_ModelSource = str | os.PathLike[str] | Model
_ANY_EXAMPLES = {"accept_sparse": "csr", "allow_nd": True}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        model: _ModelSource,
        *,
        epochs: int = 1,
        batch_size: int = 32,
        learning_rate: float | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        validation_split: float = 0.0,
        callbacks: Sequence[Callback] | None = None,
        verbose: int = 0,
        session_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.session_options = model, session_options
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.shuffle, self.random_state = shuffle, random_state
        self.validation_split, self.callbacks, self.verbose = validation_split, callbacks, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None) -> _Self:
        """Trains a new copy of the model, from the weights that it was saved with."""
        self.__dict__.pop("model_", None)
        if isinstance(self.model, Model):
            model = copy.deepcopy(self.model)
        else:
            model = Model(self.model, **(self.session_options or {}))
        model._steps.require_training()
        ends = model._steps.ends
        if len(ends.outputs) != 1 or len(ends.labels) != 1:
            raise ValueError(f"{type(self).__name__} needs a model with one output and a loss")
        examples, y = self._training_data(model, X, y)
        labels, weights = self._targets(ends, y, _checked_weights(sample_weight, y))
        if self.learning_rate is not None:
            model.learning_rate = self.learning_rate
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(1 << 31)
        self.history_ = model.fit(
            examples,
            labels,
            batch_size=self.batch_size,
            epochs=self.epochs,
            verbose=self.verbose,
            callbacks=copy.deepcopy(self.callbacks),
            validation_split=self.validation_split,
            shuffle=self.shuffle,
            # As in scikit-learn's own networks, only the ratios of the weights matter.
            sample_weight=None if weights is None else weights / weights.mean(),
            seed=int(seed),
        )
        self.model_ = model
        return self

    def _training_data(self, model: Model, X: Any, y: Any) -> tuple[Any, Array]:
        is_regressor = isinstance(self, RegressorMixin)
        options = {"multi_output": is_regressor, "y_numeric": is_regressor}
        if _goes_by_column(model, X):
            y = validate_data(self, y=y, **options)
            return validate_data(self, X, skip_check_array=True), y
        _check_columns(model, X)
        X, y = validate_data(self, X, y, **_ANY_EXAMPLES, **options)
        return X, y

    def _targets(
        self, ends: Description, y: Array, weights: Array | None
    ) -> tuple[Array, Array | None]:
        raise NotImplementedError

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        by_column = _goes_by_column(self.model_, X)
        if not by_column:
            _check_columns(self.model_, X)
        X = validate_data(self, X, reset=False, skip_check_array=by_column, **_ANY_EXAMPLES)
        outputs = self.model_.predict(X)
        if isinstance(outputs, dict | list):
            (outputs,) = outputs.values() if isinstance(outputs, dict) else outputs
        return np.asarray(outputs)


def _goes_by_column(model: Model, X: Any) -> bool:
    return len(model.input_names) > 1 and column_names(X) is not None


def _check_columns(model: Model, X: Any) -> None:
    """scikit-learn makes one array of a frame, and after that no error could name a column."""
    if column_names(X) is not None:
        try:
            Rows(model._steps.ends.inputs[0]._replace(shape=None), X, "X").take(slice(None))
        except Error as error:
            raise ValueError(str(error)) from None


def _checked_weights(weights: Any, y: Array) -> Array | None:
    if weights is None:
        return None
    checked: Array = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    check_consistent_length(checked, y)
    if checked.ndim != 1 or not checked.sum() > 0:
        raise ValueError("sample_weight must have one number for each example, and a positive sum")
    return checked


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """The model has an output for each class, in the order of `classes_`, or one for two classes.

    `model` is its folder, or a Model, which is copied. `class_weight` is "balanced" or a mapping
    from labels. `learning_rate` replaces the optimizer's. The others are as in Model.fit.
    """

    def __init__(
        self,
        model: _ModelSource,
        *,
        epochs: int = 1,
        batch_size: int = 32,
        learning_rate: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        validation_split: float = 0.0,
        callbacks: Sequence[Callback] | None = None,
        verbose: int = 0,
        session_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            model,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            shuffle=shuffle,
            random_state=random_state,
            validation_split=validation_split,
            callbacks=callbacks,
            verbose=verbose,
            session_options=session_options,
        )
        self.class_weight = class_weight

    def _targets(
        self, ends: Description, y: Array, weights: Array | None
    ) -> tuple[Array, Array | None]:
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        shape = ends.outputs[0].shape or ()
        if len(shape) > 2:
            raise ValueError(f"Classifier needs one row of scores for an example, not {shape[1:]}")
        width = (shape[1] if shape[1:] else 1) or len(self.classes_)
        if len(self.classes_) > max(width, 2):
            raise ValueError(
                f"y has {len(self.classes_)} classes, but the model tells {max(width, 2)} apart"
            )
        if self.class_weight is not None:
            weights = compute_sample_weight(self.class_weight, y) * (
                1 if weights is None else weights
            )
        is_one_hot = width > 1 and len(ends.labels[0].shape or ()) == 2
        return np.eye(width, dtype=np.float32)[numbers] if is_one_hot else numbers, weights

    def predict_proba(self, X: Any) -> Array:
        """Outputs beyond the classes that `fit` has seen are left out."""
        scores = self._outputs(X).astype(np.float64)
        scores, count = scores.reshape(len(scores), -1), len(self.classes_)
        from_logits = self.model_._steps.ends.from_logits
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores) if from_logits else 1 - scores, scores])
        scores = scores[:, :count]
        if from_logits:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        elif (scores < 0).any():
            raise ValueError(
                "the model's outputs are no probabilities, and its loss takes no logits"
            )
        scores = np.maximum(scores, np.finfo(np.float64).tiny)
        probabilities: Array = scores / scores.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """The model has an output of width 1, or one as wide as `y`.

    `model` is its folder, or a Model, which is copied. `learning_rate` replaces the optimizer's.
    The others are as in Model.fit.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(
        self, ends: Description, y: Array, weights: Array | None
    ) -> tuple[Array, Array | None]:
        self._is_flat = y.ndim == 1
        return y, weights

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs.reshape(len(outputs)) if self._is_flat else outputs
