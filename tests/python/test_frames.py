"""Frames, tables, structured arrays and sparse matrices, as one matrix and as feeds by column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from text_graphs import node, placeholder
from workloads import identity, session_of

import treadle

COLUMNS = {"height": [1.5, 2.5], "smokes": [True, False], "age": [30, 0]}
MATRIX = np.float32([[1.5, 1, 30], [2.5, 0, 0]])
FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "categories": lambda columns: pd.DataFrame(columns, dtype="category"),
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "polars": pl.DataFrame,
    "structured": lambda columns: pd.DataFrame(columns, dtype=object).to_records(index=False),
    "records": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


def through(value, dtype="float32"):
    return identity(dtype).run("y", {"x": value})


@pytest.fixture
def by_column():
    inputs = [placeholder("height", shape=[-1, 1]), placeholder("smokes", "bool", [-1])]
    inputs.append(placeholder("age", "int32"))
    return session_of(*inputs, *(node(f"{name}_out", "Identity", name) for name in COLUMNS))


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_of_mixed_types_are_one_matrix(kind):
    assert_array_equal(through(FRAMES[kind](COLUMNS)), MATRIX, strict=True)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_feeds_each_input_the_column_of_its_name(by_column, kind):
    height, smokes, age = by_column.run(None, FRAMES[kind](COLUMNS))
    assert_array_equal(height, np.float32([[1.5], [2.5]]), strict=True)
    assert_array_equal(smokes, np.array([True, False]), strict=True)
    assert_array_equal(age, np.int32([30, 0]), strict=True)


@pytest.mark.parametrize("kind", sorted(FRAMES.keys() - {"pandas", "records"}))
def test_a_missing_value_names_its_column(by_column, kind):
    frame = FRAMES[kind]({**COLUMNS, "age": [30, None]})
    with pytest.raises(treadle.Error, match=r"feed 'x': column 'age': .*missing"):
        through(frame)
    with pytest.raises(treadle.Error, match=r"column 'age': .*missing"):
        by_column.run(None, frame)


@pytest.mark.parametrize("kind", FRAMES)
def test_text_names_its_column_even_if_it_looks_like_numbers(kind):
    with pytest.raises(treadle.Error, match=r"feed 'x': column 'zip': it holds text, such as '01'"):
        through(FRAMES[kind]({**COLUMNS, "zip": ["01", "02"]}))


@pytest.mark.parametrize("kind", ["pandas", "arrow", "polars"])
def test_a_column_of_lists_is_as_many_columns(kind):
    frame = FRAMES[kind]({"pair": [[1.5, 1.0], [2.5, 0.0]], "age": [30, 0]})
    assert_array_equal(through(frame), MATRIX, strict=True)
    with pytest.raises(treadle.Error, match=r"column 'pair': .*missing"):
        through(FRAMES[kind]({"pair": [[1.5, None], [2.5, 0.0]]}))


def test_each_column_is_converted_by_itself():
    frame = pd.DataFrame({"signed": [-(2**62) - 1], "unsigned": np.uint64([2**62 + 1])})
    assert through(frame, "int64").tolist() == [[-(2**62) - 1, 2**62 + 1]]
    with pytest.raises(treadle.Error, match=r"column 'signed': .*cannot hold"):
        through(frame, "int32")
    with pytest.raises(treadle.Error, match=r"column 'day': .*datetime64"):
        through(pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}))
    assert through(pa.table({"price": [Decimal("1.25")]})).tolist() == [[1.25]]
    words = pd.DataFrame({"a": ["x"], "b": ["y"]})
    assert identity("string").run("x", {"x": words}).tolist() == [[b"x", b"y"]]
    assert through(pd.DataFrame(COLUMNS).iloc[:0]).shape == (0, 3)


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_matrix", "dok_array"])
def test_a_sparse_matrix_is_fed_with_its_zeros(form):
    assert_array_equal(through(getattr(scipy.sparse, form)(MATRIX)), MATRIX, strict=True)


def test_an_unknown_name_lists_the_inputs(by_column, root):
    for feeds in {"weight": 1}, pd.DataFrame({**COLUMNS, "weight": [1, 2]}):
        with pytest.raises(treadle.Error, match=r"'weight'.*inputs are 'height', 'smokes', 'age'"):
            by_column.run(None, feeds)
    with pytest.raises(treadle.Error, match=r"'labels'.*inputs are 'x', 'y'$"):
        treadle.Session(root / "tests/models/module").run(None, {"labels": 1}, signature="train")


def test_two_columns_may_not_feed_one_input(by_column):
    with pytest.raises(treadle.Error, match="two columns are named 'age'"):
        by_column.run(None, pd.DataFrame([[1, 2]], columns=["age", "age"]))


def test_no_library_of_frames_is_imported(python):
    script = """
        import sys, numpy as np, workloads
        workloads.identity().run("y", {"x": np.zeros(2, "f4,?")})
        print({"pandas", "polars", "pyarrow", "scipy"} & set(sys.modules))
    """
    assert python(script) == "set()\n"
