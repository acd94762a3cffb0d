"""SavedModels, checkpoints and variables, on the models of tests/models."""

import copy
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle


@pytest.fixture(scope="module")
def models(root):
    return root / "tests/models"


@pytest.fixture(scope="module")
def expected(models):
    return dict(np.load(models / "expected.npz"))


@pytest.fixture
def module(models):
    return treadle.Session(models / "module")


@pytest.fixture
def batch(expected):
    return {"x": expected["x"], "y": expected["y"]}


def assert_same_variables(got, want):
    assert list(got) == list(want)
    for name in want:
        assert_array_equal(got[name], want[name], name)


def test_signatures_give_tensorflows_results_one_after_another(module, expected, batch):
    assert module.signatures == ["choose", "embed", "loops", "rename", "serving_default", "train"]
    assert module.inputs == [("x", "float32", (None, 3), False)]
    assert module.outputs == [("y", "float32", (None, 2), False)]
    served = (None, {"x": batch["x"]})
    calls = [served, ("train", batch), ("train", batch), ("loops", {"n": 5})]
    calls += [("choose", {"flag": True}), ("choose", {"flag": False})]
    calls += [("embed", {"ids": [3, 1, 3]}), served]
    for index, (key, feeds) in enumerate(calls):
        names = sorted(name for name in expected if name.startswith(f"module/{index}/"))
        for name, got in zip(names, module.run(None, feeds, signature=key), strict=True):
            assert_allclose(got, expected[name], 1e-5, err_msg=name)


@pytest.mark.parametrize("name", ["", "net-5", "net-5.meta", "net-5.index"])
def test_a_checkpoint_trains_as_in_tensorflow(models, expected, name):
    session = treadle.Session(models / "checkpoint" / name)
    step = session.prepare(["loss", "doubled"], targets="train")
    losses, doubled = zip(*(step(expected["wide"]) for _ in range(3)), strict=True)
    assert_allclose(losses, expected["checkpoint/losses"], 1e-5)
    assert_array_equal(doubled, expected["checkpoint/doubled"])


@pytest.mark.parametrize("name", ["averaged", "failing", "other", "reshaped", "none"])
def test_a_variable_is_found_and_saved_whatever_its_key(models, tmp_path, name):
    session = treadle.Session(models / "odd" / name)
    assert_array_equal(session.run("y"), [1, 2, 3, 4])
    first = next(iter(session.variables))
    session.variables[first] = session.variables[first] * 2
    assert_array_equal(pickle.loads(pickle.dumps(session)).run("y")[:2], [2, 4])
    session.save(tmp_path / "ckpt")
    assert (b"other" in (tmp_path / "ckpt.index").read_bytes()) == (name == "other")


def test_a_folder_stands_for_the_checkpoint_that_was_saved_last(models, tmp_path):
    folder = shutil.copytree(models / "checkpoint", tmp_path / "run")
    session = treadle.Session(folder)
    session.variables["beta1_power"] = 0.25
    session.save(folder / "net-2")
    assert treadle.Session(folder).variables["beta1_power"] == 0.25


def test_every_update_op_gives_tensorflows_values(models, expected):
    session = treadle.Session(models / "updates.pb.gz")
    assert not session.variables
    with pytest.raises(treadle.Error, match=r"variable '\w+/\w+' has no value.*initializer"):
        session.run(targets="step")
    for target in "init", "step", "step":
        assert session.run(targets=[target]) == []
    assert len(session.variables) > 200
    for name, value in session.variables.items():
        assert_allclose(value, expected[f"updates/{name}"], 1e-4, 1e-6, err_msg=name)


def test_strings_are_fed_fetched_and_kept(module):
    for word, given in [(b"caf\xc3\xa9", ["café"]), (b"a\0", [b"a\0"]), (b"n", np.array(["n"]))]:
        before = list(module.variables["words"])
        old, words = module.run(None, {"words": given}, signature="rename")
        assert (list(old), list(words)) == (before, [word, *before[:2]])
    with pytest.raises(treadle.Error, match="takes strings, but an element is None"):
        module.run(None, {"words": ["a", None]}, signature="rename")


def test_reading_copies_and_assigning_sets(module, batch):
    module.variables["dense/kernel"][:] = 9
    assert (module.variables["dense/kernel"] != 9).all()
    module.variables["dense/kernel"] = np.zeros((3, 2))
    assert_array_equal(module.run("y", {"x": batch["x"]}), [[0.5, -0.5]] * 4)
    with pytest.raises(
        treadle.Error, match=r"'dense/bias' is float32\[2\], but is given float32\[3\]"
    ):
        module.variables.update({"left": 5, "dense/bias": [1, 2, 3]})
    assert module.variables["left"] == 1
    with pytest.raises(KeyError):
        module.variables["kernel"]


def test_a_run_that_fails_or_is_stopped_changes_nothing(module, batch):
    before = dict(module.variables)
    with pytest.raises(treadle.Error, match="it has diverged"):
        module.run(None, batch | {"y": batch["y"] * 1e6}, signature="train")
    with pytest.raises(treadle.Stopped):
        module.run(None, {"n": 1 << 30}, signature="loops", timeout=0.05)
    assert_same_variables(module.variables, before)


def test_copies_share_variables_and_pickles_and_children_have_their_own(models, tmp_path, batch):
    session = treadle.Session(shutil.copytree(models / "module", tmp_path / "m"), signature="train")
    shutil.rmtree(tmp_path / "m")
    step = copy.copy(session).prepare("steps")
    assert step(batch["x"], batch["y"]) == session.variables["steps"] == 1
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(session))))
    assert_same_variables(twin.variables, session.variables)
    assert twin.run("steps", batch) == pickle.loads(pickle.dumps(step))(*batch.values()) == 2
    if (child := os.fork()) == 0:
        os._exit(int(session.run("steps", batch)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert session.variables["steps"] == 1


@pytest.mark.parametrize(
    ("model", "target"), [("checkpoint", "calls/Assign"), ("updates.pb.gz", "init")]
)
def test_a_pickle_brings_variables_that_no_checkpoint_has(models, model, target):
    session = treadle.Session(models / model)
    session.run(targets=target)
    name = list(session.variables)[3]
    session.variables[name] = session.variables[name] + 1
    assert_same_variables(pickle.loads(pickle.dumps(session)).variables, session.variables)


def test_save_and_restore(models, module, batch, tmp_path):
    for _ in range(3):  # the later ones replace the first
        module.run(None, batch, signature="train")
        module.save(tmp_path / "run/ckpt")
        assert sorted(os.listdir(tmp_path / "run")) == ["ckpt.data-00000-of-00001", "ckpt.index"]
    other = treadle.Session(models / "module")
    first = dict(other.variables)
    other.restore(tmp_path / "run")
    assert_same_variables(other.variables, module.variables)
    other.restore(models / "module")
    assert_same_variables(other.variables, first)
    with pytest.raises(treadle.Error, match=r"net-5.index' has no value for variable"):
        other.restore(models / "checkpoint")


def test_tensorflow_restores_what_treadle_saves(models, module, batch, expected, tmp_path):
    tf = pytest.importorskip("tensorflow")
    module.run(None, batch, signature="train")
    module.save(tmp_path / "module")
    loaded = tf.saved_model.load(models / "module")
    tf.train.Checkpoint(loaded).read(str(tmp_path / "module")).assert_existing_objects_matched()
    assert_array_equal(loaded.kernel, module.variables["dense/kernel"])
    assert list(loaded.words.numpy()) == list(module.variables["words"])

    ours = treadle.Session(models / "checkpoint")
    ours.run(feeds={"x": expected["wide"]}, targets="train")
    ours.save(tmp_path / "net")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        saver = tf.compat.v1.train.import_meta_graph(str(models / "checkpoint/net-5.meta"))
        saver.restore(session, str(tmp_path / "net"))
        for variable in tf.compat.v1.global_variables():
            assert_array_equal(session.run(variable), ours.variables[variable.op.name])


SAVER = """
import sys, treadle
session = treadle.Session(sys.argv[1])
for step in range(1 << 30):
    session.variables.update({"steps": step, "left": step})
    session.save(sys.argv[2])
    print(flush=True)
"""


def test_a_checkpoint_is_whole_while_it_is_replaced_and_after_a_kill(models, module, tmp_path):
    def check():
        module.restore(tmp_path / "ckpt")
        assert module.variables["steps"] == module.variables["left"]

    for round_ in range(8):
        words = [sys.executable, "-c", SAVER, models / "module", tmp_path / "ckpt"]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as saver:
            try:
                saver.stdout.readline()
                for _ in range(100):
                    check()
                time.sleep(round_ / 1e4)
            finally:
                saver.kill()
        check()


def test_a_full_disk_leaves_the_old_checkpoint(module, tmp_path):
    module.save(tmp_path / "ckpt")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    module.variables["left"] = 5
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(treadle.Error, match=r"cannot write '.*ckpt.*too large"):
            module.save(tmp_path / "ckpt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1000\n"
DATA = "variables.data-00000-of-00001"


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        (DATA, None, "is missing; copy all"),
        (DATA, lambda old: POINTER, "git lfs pull"),
        (DATA, lambda old: old[:-1], "fewer than its index lists; copy it again"),
        (DATA, lambda old: bytes([old[0] ^ 1]) + old[1:], "checksum of .* does not match"),
        ("variables.index", None, "is missing"),
        ("variables.index", lambda old: POINTER, "git lfs pull"),
        ("variables.index", lambda old: old[:9] + b"?" + old[10:], "is damaged"),
    ],
)
def test_a_bad_file_is_named_with_the_remedy(models, tmp_path, file, change, words):
    path = shutil.copytree(models / "module", tmp_path / "m") / "variables" / file
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(treadle.Error, match=f"{file}'.* {words}|{file}'.*{words}"):
        treadle.Session(tmp_path / "m")


def test_a_variable_of_the_wrong_shape_is_refused(module, tmp_path):
    key = "kernel/.ATTRIBUTES/VARIABLE_VALUE"
    other = treadle.Session(
        f"""node {{ name: "{key}" op: "VarHandleOp"
                    attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}""".encode()
    )
    other.variables[key] = np.zeros((2, 3))
    other.save(tmp_path / "module/variables/variables")
    shutil.copy(module._graph.files()[0], tmp_path / "module")
    with pytest.raises(
        treadle.Error, match=r"index' has float32\[2,3\] for variable 'dense/kernel'"
    ):
        treadle.Session(tmp_path / "module")


def test_a_graph_cannot_write_a_file(models, tmp_path):
    session = treadle.Session(models / "checkpoint")
    with pytest.raises(treadle.Error, match="may not read or write files"):
        session.run(feeds={"save/Const": str(tmp_path / "x")}, targets="save/control_dependency")
    assert not list(tmp_path.iterdir())
