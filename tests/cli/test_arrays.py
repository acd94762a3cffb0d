"""Arrays as users save them, and their conversion to the type that the graph takes."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from text_graphs import identity, node, placeholder, save

BLOCK = np.arange(24).reshape(2, 3, 4)
TENSOR_TYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "float16",
    "float32",
    "float64",
]


def feed(treadle, array, dtype):
    np.save("x.npy", array)
    return treadle.results(identity(dtype), "--input", "x=x.npy")["y"]


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize("dtype", TENSOR_TYPES)
def test_every_type_comes_back_unchanged(treadle, dtype):
    assert_array_equal(feed(treadle, BLOCK.astype(dtype), dtype), BLOCK.astype(dtype), strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 0, 2), (1,) * 12])
def test_scalars_and_empty_arrays_keep_their_shape(treadle, shape):
    array = np.ones(shape, np.float32)
    assert_array_equal(feed(treadle, array, "float32"), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("code", ["<f4", ">f4", ">i2", ">u8"])
def test_every_version_order_and_endianness_is_read(treadle, version, order, code):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, BLOCK.astype(code, order=order), version)
    assert_array_equal(treadle.results(identity(), "--input", "x=x.npy")["y"], BLOCK)


def test_a_header_from_python_2_is_read(treadle):
    header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }\n"
    Path("x.npy").write_bytes(npy_with_header(header, b"\7\5"))
    assert treadle.results(identity("uint8"), "--input", "x=x.npy")["y"].tolist() == [[7, 5]]


def test_an_array_is_read_from_a_pipe(treadle):
    data = npy_bytes(BLOCK)
    results = treadle.results(identity(), "--input", "x=/dev/stdin", input=data, encoding=None)
    assert_array_equal(results["y"], BLOCK)


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ("float64", "float32"),
        ("longdouble", "float32"),
        ("int64", "int32"),
        ("uint32", "uint8"),
        ("uint64", "int64"),
        ("int64", "float16"),
        ("bool", "float64"),
        ("bool", "int32"),
        ("int64", "uint32"),
        ("uint8", "uint64"),
        ("float32", "complex64"),
    ],
)
def test_other_types_are_converted_as_numpy_would(treadle, emulator, given, taken):
    if emulator and given == "longdouble":
        pytest.skip("NumPy writes this machine's long double, and the emulated one has another")
    array = (BLOCK / 3).astype(given)
    assert_array_equal(feed(treadle, array, taken), array.astype(taken), strict=True)


@pytest.mark.parametrize("given", ["<c8", ">c8", "<c16"])
def test_complex_numbers_keep_both_parts(treadle, given):
    array = np.array([1 + 2j, -3.5j], given)
    assert_array_equal(feed(treadle, array, "complex64"), array.astype("c8"), strict=True)
    np.save("x.npy", array)
    assert "1+2j" in treadle("run", identity("complex64"), "--input", "x=x.npy").stdout
    assert "real part" in treadle.fault(identity(), "--input", "x=x.npy")


def test_every_float16_widens_exactly(treadle):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_array_equal(feed(treadle, halves, "float32"), halves.astype(np.float32))


def test_floats_round_to_the_nearest_float16_and_ties_to_even(treadle):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[:-1] + halves[1:]) / 2
    edges = [65519.9, 65520, 1e300, np.inf, 1e-300]
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), edges])
    values = np.concatenate([values, -values, [np.nan]])
    with np.errstate(over="ignore"):
        assert feed(treadle, values, "float16").tobytes() == values.astype(np.float16).tobytes()


def test_bfloat16_is_rounded_on_the_way_in_and_saved_as_float32(treadle):
    result = feed(treadle, np.array([1 + 2**-8, 1 + 3 * 2**-8, -(2.0**100)]), "bfloat16")
    assert_array_equal(result, np.float32([1, 1 + 2**-6, -(2.0**100)]), strict=True)


def test_any_true_byte_becomes_one(treadle):
    result = feed(treadle, np.uint8([0, 1, 2, 255]).view(bool), "bool")
    assert result.view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("value", "taken"),
    [
        (np.int64(2**31), "int32"),
        (np.int8(-1), "uint8"),
        (np.uint64(2**63), "int64"),
        (np.int32(2), "bool"),
        (np.int32(2**24 + 1), "float32"),
        (np.int64(2**53 + 1), "float64"),
    ],
)
def test_an_integer_that_would_not_survive_is_refused(treadle, value, taken):
    np.save("x.npy", value)
    message = treadle.fault(identity(taken), "--input", "x=x.npy")
    assert all(word in message for word in ["'x'", taken, str(value)])


def test_floats_never_become_integers(treadle):
    np.save("x.npy", [1.0, 2.0])
    assert "int32" in treadle.fault(identity("int32"), "--input", "x=x.npy")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "numpy.save"),
        (b"1,2,3\n4,5,6\n", "numpy.save"),
        (b"PK\3\4 and so on", "--inputs"),
        (b"\x93NUMPY\x09\0", "version"),
        (npy_bytes(BLOCK)[:-1], "cut short"),
        (npy_bytes(BLOCK)[:20], "cut short"),
        (npy_bytes(np.zeros(1, "M8[D]")), "<M8[D]"),
        (npy_bytes(np.zeros(1, "V3")), "|V3"),
        (npy_bytes(np.array([None])), "|O"),
        (npy_bytes(np.zeros(1, "f4,i4")), "structured"),
        (npy_bytes(np.zeros((1,) * 13)), "12"),
        (npy_with_header("{'descr': '<f4'}"), "damaged"),
        (npy_with_header("{'descr': '<f4', 'shape': (-1,)}"), "damaged"),
        (npy_with_header("{'descr': '<f4', 'shape': (1,"), "damaged"),
        (npy_with_header("{'descr': '<f4', 'shape': (1000000, 1000000)}"), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy_file_is_refused_with_the_cause(treadle, content, cause):
    Path("x.npy").write_bytes(content)
    message = treadle.fault(identity(), "--input", "x=x.npy")
    assert "x.npy" in message
    assert cause in message


@pytest.fixture
def difference(treadle):
    return save(placeholder("in/a"), placeholder("b"), node("y", "Sub", "in/a", "b"))


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_an_archive_feeds_each_array_by_its_name(treadle, difference, savez):
    large = np.arange(300_000)
    savez("in.npz", **{"in/a": large, "b:0": 1.5})
    assert_array_equal(treadle.results(difference, "--inputs", "in.npz")["y"], large - 1.5)


def test_a_single_input_overrides_the_archive(treadle, difference):
    np.savez("in.npz", **{"in/a": 10, "b:0": 1})
    assert treadle.results(difference, "--inputs", "in.npz", "--input", "b=3")["y"] == 7


def test_results_can_be_fed_back(treadle):
    treadle("run", identity(), "--input", "x=1,2", "--fetch", "x", "--output", "in.npz")
    assert zipfile.ZipFile("in.npz").testzip() is None
    assert treadle.results(identity(), "--inputs", "in.npz")["y"].tolist() == [1, 2]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_archive_is_not_believed_when_it_claims_more_than_it_can_hold(treadle, method):
    with zipfile.ZipFile("in.npz", "w", method) as archive:
        archive.writestr("x.npy", npy_with_header(f"{{'descr': '<f4', 'shape': ({2**50},)}}"))
        archive.getinfo("x.npy").file_size = 2**60
    # libzip may notice first.
    assert re.search("cut short|inconsistent", treadle.fault(identity(), "--inputs", "in.npz"))


def test_a_damaged_archive_is_refused(treadle):
    np.savez("in.npz", x=BLOCK)
    whole = Path("in.npz").read_bytes()
    Path("in.npz").write_bytes(whole[:-30])
    assert re.search("cut short|truncated", treadle.fault(identity(), "--inputs", "in.npz"))
    Path("in.npz").write_bytes(whole.replace(BLOCK.tobytes(), BLOCK[::-1].tobytes()))
    assert "CRC" in treadle.fault(identity(), "--inputs", "in.npz")


def test_two_archives_may_not_give_one_input(treadle):
    np.savez("a.npz", x=1.0)
    np.savez("b.npz", x=2.0)
    assert "'x' is given twice" in treadle.fault(identity(), "--inputs=a.npz", "--inputs=b.npz")
