"""Makes an array of a value, unless that would turn its missing elements into data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

MISSING = (
    "it has masked or missing elements, and a tensor has no mask; leave them out, or say what "
    "stands for them, as with filled() or fillna()"
)

_NUMBERS = frozenset((bool, int, float, *np.sctypeDict.values()))
_ARRAY_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__", "__dlpack__"
_MOST_DIMENSIONS = 64  # NumPy refuses a deeper list, such as one that holds itself


def to_array(value: Any) -> NDArray[Any]:
    """Raises ValueError if an element is masked or null. NaN in an array of floats is neither."""
    return np.asarray(_checked(value, 0))


def _checked(value: Any, depth: int) -> Any:
    """What NumPy is to convert. A lazy array is read here, and only once."""
    if type(value) is np.ndarray or type(value) in _NUMBERS:
        return value
    if _is_read_by_item(value):
        if depth == _MOST_DIMENSIONS:
            raise ValueError(f"it has more than {_MOST_DIMENSIONS} dimensions")
        plain = _NUMBERS.issuperset(map(type, value))
        return value if plain else [_checked(item, depth + 1) for item in value]
    if hasattr(value, "__dask_graph__"):  # its own conversion drops the masks of its chunks
        value = value.compute()
    if hasattr(type(value), "toarray"):  # SciPy's sparse matrices, whose gaps are zeros
        return value.toarray()
    _refuse_missing(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    array = np.asanyarray(value)
    if array is not value:  # a variable of a netCDF file, for one, reads as a masked array
        _refuse_missing(array)
    return array


def _is_read_by_item(value: Any) -> bool:
    """Whether NumPy takes it for a list, whose items' masks it drops."""
    if type(value) in (list, tuple):
        return True
    if hasattr(type(value), "toarray"):
        return False
    if isinstance(value, str | Mapping) or any(hasattr(value, name) for name in _ARRAY_PROTOCOLS):
        return False
    try:
        memoryview(value)
    except TypeError:
        return hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return False


def _refuse_missing(value: Any) -> None:
    if _has_missing(value):
        raise ValueError(MISSING)


def _has_missing(value: Any) -> bool:
    """Goes by what the value offers, so that none of these libraries need be imported."""
    mask = getattr(value, "mask", None)
    if isinstance(mask, np.ndarray | np.bool_):  # NumPy and Astropy
        return bool(mask.any())
    if hasattr(value, "isna"):  # pandas, whose nullable types are those that NumPy lacks
        types = [value.dtype] if value.ndim == 1 else value.dtypes
        nullable = np.array([not isinstance(dtype, np.dtype) for dtype in types], bool)
        return bool(nullable.any() and (np.asarray(value.isna()) & nullable).any())
    if hasattr(value, "null_count"):  # Arrow's arrays, and Polars
        nulls = value.null_count
        if np.asarray(nulls() if callable(nulls) else nulls).any():
            return True
        # A null inside a list is not counted, and NumPy would get NaN for it.
        if hasattr(getattr(value, "type", None), "value_field"):
            return any(_has_missing(part.flatten()) for part in getattr(value, "chunks", [value]))
        if hasattr(getattr(value, "dtype", None), "inner"):
            return _has_missing(value.reshape((-1,)))
        return False
    if hasattr(value, "num_columns"):  # Arrow's tables
        return any(map(_has_missing, value.columns))
    return False
