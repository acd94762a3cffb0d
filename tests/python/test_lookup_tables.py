"""Lookup tables and Keras's preprocessing layers, on the model of tests/models/make_tables.py."""

import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from text_graphs import node, placeholder, save

import treadle


@pytest.fixture
def model(root, tmp_path):
    return shutil.copytree(root / "tests/models/tables", tmp_path / "tables")


def counts(session, *words):
    return session.run("counts", {"words": list(words), "numbers": [[0, 0, 0]]}).tolist()


def test_tables_from_assets_constants_and_the_checkpoint_give_tensorflows_results(root, model):
    expected = dict(np.load(root / "tests/models/tables.npz"))
    feeds = {key: expected.pop(key) for key in ("words", "numbers")}
    session = treadle.Session(model)
    for key, want in expected.items():
        assert_array_equal(session.run(key, feeds), want, err_msg=key)


def test_a_mutable_table_belongs_to_its_session_and_is_saved_with_it(model, tmp_path):
    session, other = treadle.Session(model), treadle.Session(model)
    assert session.run("size", {"words": ["bee", "eel"]}, signature="count") == 3
    assert counts(session, "bee", "dog", "eel") == [6, 7, 1]
    assert counts(other, "bee", "dog", "eel") == [5, 7, 0]
    session.save(tmp_path / "counted")
    other.restore(tmp_path / "counted")
    assert counts(other, "bee", "dog", "eel") == [6, 7, 1]
    assert not any("table" in name.lower() for name in session.variables)


def test_a_pickle_has_what_was_put_in_a_mutable_table(model):
    session = treadle.Session(model)
    session.run("size", {"words": ["bee", "eel"]}, signature="count")
    assert counts(pickle.loads(pickle.dumps(session)), "bee", "dog", "eel") == [6, 7, 1]


@pytest.mark.parametrize("op", ["HashTableV2", "MutableHashTableV2"])
def test_a_table_of_a_bare_graph_is_pickled_saved_and_restored(op):
    graph = save(
        node("table", op, key_dtype="type: DT_STRING", value_dtype="type: DT_INT64"),
        placeholder("keys", "string"),
        placeholder("values", "int64"),
        node("fill", "LookupTableImportV2", "table", "keys", "values"),
        node("found", "LookupTableFindV2", "table", "keys", "values"),
    )
    session, restored = pickle.loads(pickle.dumps(treadle.Session(graph))), treadle.Session(graph)
    session.run([], {"keys": ["ant", "bee"], "values": [4, 5]}, targets=["fill"])
    session.save("filled")
    restored.restore("filled")
    for other in pickle.loads(pickle.dumps(session)), restored:
        assert other.run("found", {"keys": ["bee", "cat"], "values": -1}).tolist() == [5, -1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cat,1\nant,many\n", "line 2 of .*'many' is no float32"),
        ("cat\n", "it has 1 columns, but needs 2"),
        ("cat,1\n\nant,2\n", "it is empty"),
        ("cat,1\ncat,2\n", "comes twice"),
        (None, "is missing"),
    ],
)
def test_a_bad_asset_is_named_by_the_run_that_needs_its_table(model, text, cause):
    asset = model / "assets/vocabulary.txt"
    asset.unlink() if text is None else asset.write_text(text)
    with pytest.raises(treadle.Error, match=cause):
        treadle.Session(model).run("weights", {"words": ["cat"], "numbers": [[0, 0, 0]]})
