"""What can be fed, and what comes back."""

import collections
import sys
import tracemalloc

import numpy as np
import pytest
from text_graphs import node, placeholder
from workloads import identity, session_of

import treadle

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()  # noqa: SIM905
TYPES += ["complex64"]
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return GRID.__dlpack__(**options)

    def __dlpack_device__(self):
        return GRID.__dlpack_device__()


def through(value, dtype="float32"):
    return identity(dtype).run("y", {"x": value})


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_and_shape_comes_back_as_it_went_in(dtype, shape):
    x = np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)
    np.testing.assert_array_equal(through(x, dtype), x, strict=True)


FORMS = {
    "fortran": np.asfortranarray(GRID),
    "strided": np.repeat(GRID, 2, axis=1)[:, ::2],
    "reversed": GRID[::-1].copy()[::-1],
    "read-only": np.frombuffer(GRID.tobytes(), np.float32).reshape(3, 4),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(3, 4),
    "byte-swapped": GRID.astype(GRID.dtype.newbyteorder()),
    "float64": GRID.astype(np.float64),
    "uint64": GRID.astype(np.uint64),
    "list": GRID.tolist(),
    "buffer": memoryview(GRID),
    "dlpack": OnlyDLPack(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_can_be_fed(form):
    np.testing.assert_array_equal(through(FORMS[form]), GRID, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(2.5, "float32"), (np.float64(2.5), "float32"), (7, "uint8"), (True, "bool"), ([], "int32")],
)
def test_scalars_and_empty_lists_take_the_graphs_type(value, dtype):
    np.testing.assert_array_equal(through(value, dtype), np.array(value, dtype), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (1.0, "int32", "float64 is never turned into"),
        ([0, 2**31], "int32", "cannot hold 2147483648"),
        (np.int8(-1), "uint8", "cannot hold -1"),
        (np.uint64(2**63), "int64", "cannot hold"),
        (2, "bool", "cannot hold 2"),
        (1j, "float32", "complex128"),
        ("1", "float32", "<U1"),
        (None, "float32", "object"),
        ([[1], [2, 3]], "float32", "inhomogeneous"),
        (np.zeros((1,) * 13), "float32", "12"),
        (1, "string", "takes strings"),
        (1j, "complex128", "cannot be fed"),
    ],
)
def test_a_value_that_would_not_survive_is_refused(value, dtype, cause):
    with pytest.raises(treadle.Error, match=f"feed 'x': .*{cause}"):
        through(value, dtype)


class Lazy:
    """As a variable of a netCDF file is."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


MASKED_FORMS = {
    "as it is": lambda x: x,
    "float64": lambda x: x.astype(np.float64),
    "rows": list,
    "nested rows": lambda x: [collections.deque(x), tuple(x)],
    "elements": lambda x: [list(row) for row in x],
    "lazy": Lazy,
    "lazy rows": lambda x: [Lazy(row) for row in x],
    "dask": lambda x: pytest.importorskip("dask.array").from_array(x, chunks=2, asarray=False),
}


@pytest.mark.parametrize("form", MASKED_FORMS)
def test_a_masked_element_is_never_data(form):
    with pytest.raises(treadle.Error, match=r"feed 'x': .*masked.*filled"):
        through(MASKED_FORMS[form](np.ma.masked_equal(GRID, 5)))
    assert (through(MASKED_FORMS[form](np.ma.masked_equal(GRID, -999))) == GRID).all()


NULLABLE_FORMS = [
    ("pandas", lambda pd, x: pd.array(x, "Int32")),
    ("pandas", lambda pd, x: pd.Series(x, dtype="Float32")),
    ("pandas", lambda pd, x: [pd.Series(x, dtype="category")]),
    ("pandas", lambda pd, x: pd.DataFrame({"mask": x}, dtype="Float32")),
    ("pyarrow", lambda pa, x: pa.array(x)),
    ("pyarrow", lambda pa, x: pa.table({"a": x})),
    ("polars", lambda pl, x: pl.Series(x)),
    ("polars", lambda pl, x: pl.DataFrame({"a": x})),
]


@pytest.mark.parametrize(("library", "make"), NULLABLE_FORMS)
def test_a_null_element_is_never_data(library, make):
    module = pytest.importorskip(library)
    with pytest.raises(treadle.Error, match=r"feed 'x': .*missing"):
        through(make(module, [1, None]))
    assert through(make(module, [1, 2])).ravel().tolist() == [1, 2]


def test_nan_in_a_frame_of_floats_is_data():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1, np.nan]})
    np.testing.assert_array_equal(through(frame), [[1], [np.nan]])


def test_bfloat16_is_rounded_to_even_and_comes_back_as_float32():
    step = 2.0**-7
    fed = [1 + step / 2, 1 + 3 * step / 2, 1 + step * 0.51, -np.inf, np.nan]
    expected = np.float32([1, 1 + 2 * step, 1 + step, -np.inf, np.nan])
    np.testing.assert_array_equal(through(fed, "bfloat16"), expected, strict=True)


def test_a_dense_input_of_the_right_type_is_not_copied():
    call = session_of(placeholder("x"), node("y", "Size", "x")).prepare("y")

    def peak_bytes(x):
        tracemalloc.start()  # NumPy reports its allocations here
        assert call(x) == x.size
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    x = np.zeros(1 << 20, np.float32)
    x.flags.writeable = False
    assert peak_bytes(x) < x.nbytes / 100
    assert peak_bytes(x[::-1]) >= x.nbytes


def test_outputs_own_their_memory():
    session, x = identity(), GRID.copy()
    outputs = [*session.run(["y", "y", "x"], {"x": x}), session.run("y", {"x": x})]
    del session
    for index, y in enumerate(outputs):
        assert y.flags.owndata
        y += index + 1
    for index, y in enumerate([x, *outputs]):
        np.testing.assert_array_equal(y, GRID + index)


def test_a_large_output_takes_the_memory_of_one_that_has_died():
    session, x = identity(), np.arange(1 << 16, dtype=np.float32)
    kept, dropped = (session.run("y", {"x": x + i}) for i in (0, 1))
    address = dropped.ctypes.data
    del dropped
    rival = np.empty_like(x)
    y = session.run("y", {"x": x + 2})
    assert y.ctypes.data == address != rival.ctypes.data
    assert address % 64 == 0
    del session
    assert y.flags.owndata
    y.resize(2 * x.size, refcheck=False)
    np.testing.assert_array_equal(y, np.concatenate([x + 2, 0 * x]))
    np.testing.assert_array_equal(kept, x)


def test_runs_hold_on_to_neither_inputs_nor_outputs():
    session, x = identity(shape=[3, 4]), GRID.copy()
    before = sys.getrefcount(x)
    (y,) = session.run(["y"], {"x": x})
    with pytest.raises(treadle.Error):
        session.run(["y"], {"x": x}, timeout=0)
    assert sys.getrefcount(x) == sys.getrefcount(y) == before
