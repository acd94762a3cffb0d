"""Single ops, against NumPy or values that TensorFlow 2.19 gave."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from text_graphs import node, placeholder
from workloads import session_of

import treadle


def run(op, *operands, **attributes):
    feeds = {f"x{i}": np.asarray(operand) for i, operand in enumerate(operands)}
    inputs = [placeholder(name, value.dtype.name) for name, value in feeds.items()]
    return session_of(*inputs, node("y", op, *feeds, **attributes)).run("y", feeds)


def noise(*shape):
    random = np.random.default_rng(0)
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64)


@pytest.mark.parametrize(
    ("op", "reference", "axes"),
    [
        ("FFT2D", np.fft.fftn, (2, 3)),
        ("FFT3D", np.fft.fftn, (1, 2, 3)),
        ("IFFT2D", np.fft.ifftn, (2, 3)),
        ("IFFT3D", np.fft.ifftn, (1, 2, 3)),
    ],
)
def test_a_complex_transform_takes_the_last_axes(op, reference, axes):
    x = noise(2, 3, 5, 8)
    assert_allclose(run(op, x), reference(x.astype(complex), axes=axes), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("last", [6, 7])
@pytest.mark.parametrize(
    ("op", "inverse", "first"), [("RFFT2D", "IRFFT2D", [4]), ("RFFT3D", "IRFFT3D", [3, 4])]
)
def test_a_real_transform_crops_to_its_lengths_and_is_undone(op, inverse, first, last):
    x = noise(2, 3, 5, 8).real
    lengths = np.int32([*first, last])
    axes = range(-len(lengths), 0)
    spectrum = np.fft.rfftn(x.astype(float), lengths, axes)
    assert_allclose(run(op, x, lengths), spectrum, rtol=1e-6, atol=1e-6)
    back = run(inverse, spectrum.astype(np.complex64), lengths)
    assert_allclose(back, np.fft.irfftn(spectrum, lengths, axes), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("part", "make", "replace", "pads_upper_in_front"),
    [
        ("MatrixDiagPartV2", "MatrixDiagV2", "MatrixSetDiagV2", False),
        ("MatrixDiagPartV3", "MatrixDiagV3", "MatrixSetDiagV3", True),
    ],
)
def test_a_band_of_a_batch_is_read_made_and_set(part, make, replace, pads_upper_in_front):
    x = np.arange(1, 25, dtype=np.int32).reshape(2, 3, 4)
    k, padding = np.int32([-1, 2]), np.int32(-9)
    packed = np.full((2, 4, 3), padding)
    for row, offset in enumerate([2, 1, 0, -1]):
        diagonal = np.diagonal(x, offset, 1, 2)
        length = diagonal.shape[1]
        start = 3 - length if pads_upper_in_front and offset > 0 else 0
        packed[:, row, start : start + length] = diagonal
    band = np.triu(np.tril(np.ones((3, 4), bool), 2), -1)

    assert_array_equal(run(part, x, k, padding), packed, strict=True)
    made = run(make, packed, k, np.int32(3), np.int32(4), padding)
    assert_array_equal(made, np.where(band, x, padding), strict=True)
    assert_array_equal(run(replace, -x, packed, k), np.where(band, x, -x), strict=True)


def draw(op, shape, *bounds, **attributes):
    philox = np.uint64([12345678901]), np.uint64([7, 9]), np.int32(1)
    return run(op, np.int32(shape), *philox, *bounds, **attributes)


def test_a_key_and_a_counter_give_tensorflows_integers():
    bounded = draw("StatelessRandomUniformIntV2", [2, 3], np.int32(-50), np.int32(1000))
    assert bounded.tolist() == [[941, 865, 866], [398, 964, 948]]
    assert draw("StatelessRandomUniformFullIntV2", [2, 3]).tolist() == [
        [6678302054112470281, 6543008576824057274, 16284785968819980872],
        [18231595647937425186, 287922388241890944, 9709380966400920096],
    ]


def test_a_key_and_a_counter_give_tensorflows_truncated_normals():
    values = draw("StatelessTruncatedNormalV2", [200])
    assert_allclose(values[:3], [1.24494016, -1.03145385, -0.33107388], rtol=1e-5)
    assert_allclose(values[-3:], [-0.48780498, 1.08604288, -1.17562735], rtol=1e-5)
    assert np.abs(values).max() < 2


def table_session(op, fill):
    """A table from int64 to float32. `fill` and `insert` give it the fed keys and values."""
    types = {"key_dtype": "type: DT_INT64", "value_dtype": "type: DT_FLOAT"}
    return session_of(
        placeholder("keys", "int64"),
        placeholder("values"),
        node("table", op, **types),
        node("fill", fill, "table", "keys", "values"),
        node("insert", "LookupTableInsertV2", "table", "keys", "values"),
        node("find", "LookupTableFindV2", "table", "keys", "values"),
        node("size", "LookupTableSizeV2", "table"),
        node(
            "export",
            "LookupTableExportV2",
            "table",
            Tkeys="type: DT_INT64",
            Tvalues="type: DT_FLOAT",
        ),
    )


def change(session, target, entries):
    session.run([], {"keys": list(entries), "values": list(entries.values())}, targets=[target])


def test_a_fixed_table_gives_its_values_or_the_default():
    session = table_session("HashTableV2", "InitializeTableV2")
    change(session, "fill", {2**40: 0.5, -3: 2.0})
    found = session.run("find", {"keys": [[-3, 0], [2**40, -3]], "values": -1.0})
    assert found.tolist() == [[2, -1], [0.5, 2]]
    assert session.run("size") == 2


def test_an_import_replaces_a_mutable_table_and_an_insertion_adds_to_it():
    session = table_session("MutableHashTableV2", "LookupTableImportV2")
    change(session, "insert", {9: 9.0})
    change(session, "fill", {1: 0.5, 2: 1.5})
    change(session, "insert", {2: 2.5, 3: 3.5})
    keys, values = session.run(["export:0", "export:1"])
    assert dict(zip(keys.tolist(), values.tolist(), strict=True)) == {1: 0.5, 2: 2.5, 3: 3.5}


def test_a_table_is_filled_from_the_columns_of_its_asset(root, tmp_path):
    model = shutil.copytree(root / "tests/models/tables", tmp_path / "tables")
    assert b"InitializeTableFromTextFileV2" in (model / "saved_model.pb").read_bytes()
    (model / "assets/vocabulary.txt").write_text("eel,0.25\nfox,-8\n")
    feeds = {"words": ["fox", "cat", "eel"], "numbers": [[0, 0, 0]]}
    assert treadle.Session(model).run("weights", feeds).tolist() == [-8, -1, 0.25]
