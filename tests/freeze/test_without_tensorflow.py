"""The parts of freezing that need no TensorFlow: the check, the file, and the usage."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
import text_graphs

import treadle
from treadle.freeze import _check, _names, _output, freeze
from treadle.freeze._request import Frozen


def test_says_what_to_install(command):
    done = command("in.keras", "out.pb", status=1, prelude="sys.modules['tensorflow'] = None")
    assert "pip install tensorflow" in done.stderr
    assert os.listdir() == []


@pytest.mark.parametrize("words", [["--shape", "x=1,a"], ["--shape", "3"], ["--tolerance", "nan"]])
def test_refuses_wrong_usage(command, words):
    assert words[0] in command("in.keras", "out.pb", *words, status=2).stderr


def check_identity(reference, **given):
    session = treadle.Session(text_graphs.identity(shape=[-1, 4]))
    frozen = Frozen(b"", ["x"], {"y": None}, lambda feeds: [reference(feeds["x"])], 1e-4)
    return _check.check(session, frozen, session.inputs, given, 1e-4)


def test_the_check_reports_a_small_difference():
    assert 1e-6 < check_identity(lambda x: x * np.float32(1.00001)) < 1e-5


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x * np.float32(1.001),
        lambda x: x[:, :2],
        lambda x: np.where(x > 1, np.inf, x),
        lambda x: x * np.nan,
        lambda x: x * (len(x) == 3),
    ],
)
def test_the_check_refuses_another_result(reference):
    with pytest.raises(treadle.Error, match="'y'"):
        check_identity(reference)


def test_the_check_refuses_nan_from_treadle():
    with pytest.raises(treadle.Error, match="differ"):
        check_identity(np.nan_to_num, x=np.array([[1, 2, 3, np.nan]]))


def test_a_failed_write_leaves_the_old_file():
    Path("out.pb").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(treadle.Error, match=r"cannot write out\.pb"):
            _output.write_whole(Path("out.pb"), bytes(2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir() == ["out.pb"]
    assert Path("out.pb").read_bytes() == b"old"


def test_writes_through_a_link():
    Path("link.pb").symlink_to("real.pb")
    _output.write_whole(Path("link.pb"), b"new")
    assert Path("real.pb").read_bytes() == b"new"


@pytest.mark.parametrize("path", [".", "absent/out.pb", "model.h5"])
def test_refuses_a_path_that_it_should_not_write(path):
    with pytest.raises(treadle.Error, match="cannot write"):
        freeze("model.h5", path)


SAVED_MODEL = [
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
    "assets/deep/words.txt",
]
CHECKPOINT = ["checkpoint", "m-7.meta", "m-7.index", "m-7.data-00001-of-00002"]


@pytest.mark.parametrize(
    ("files", "model"),
    [(SAVED_MODEL, name) for name in ["", "saved_model.pb"]]
    + [(CHECKPOINT, name) for name in ["", "m-7", *CHECKPOINT]],
)
def test_never_writes_over_a_file_of_the_model(files, model):
    paths = [Path("model", name) for name in files]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("weights")
        Path(f"link{index}.pb").symlink_to(path)
    for path in *paths, *Path().glob("link*"):
        with pytest.raises(treadle.Error, match=r"cannot write.*another name"):
            freeze(Path("model", model), path, fetches=["y"])
        assert path.read_text() == "weights"


def test_never_writes_over_the_inputs(command):
    np.savez("data.npz", x=[1])
    np.save("x.npy", [1])
    done = command("model.keras", "./data.npz", "--inputs", "data.npz", status=1)
    assert "cannot write data.npz" in done.stderr
    with pytest.raises(treadle.Error, match=r"cannot write x\.npy"):
        freeze("model.keras", "x.npy", inputs={"x": np.load("x.npy", mmap_mode="r")})


def test_masked_inputs_are_refused():
    with pytest.raises(treadle.Error, match=r"'x'.*masked"):
        freeze("model.keras", "out.pb", inputs={"x": np.ma.masked_equal([1, -999], -999)})


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_file_that_is_replaced_keeps_its_permissions(mode):
    path = Path("out.pb")
    path.write_bytes(b"old")
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 12345, 54321)
    os.utime(path, (0, 0))
    old = path.stat()
    _output.write_whole(path, b"new")
    new = path.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_mtime > 0


@pytest.mark.parametrize(("model", "allowed"), [(0o600, 0o600), (0o440, 0o660), (0o444, 0o666)])
def test_a_new_file_is_as_private_as_the_model(model, allowed):
    Path("model.keras").touch()
    Path("model.keras").chmod(model)
    Path("usual").touch()
    _output.write_whole(Path("out.pb"), b"new", [Path("model.keras")])
    assert Path("out.pb").stat().st_mode & 0o777 == Path("usual").stat().st_mode & allowed


def test_a_name_changes_only_if_it_must():
    own = ["温度", "湿度", "my input", "_x", "a:b", "a_"]
    assert _names.free_names(own) == own
    changed = ["a__", "a_", "x", "x_1", "tensor"]
    assert _names.free_names(["a", "a_", "x:0", "x:1", "^"], ["a"]) == changed


def test_numbered_names_are_in_the_order_of_their_numbers():
    names = [f"output_{i}" for i in range(12)]
    assert _names.in_natural_order(sorted(names)) == names
