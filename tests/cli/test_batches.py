"""run --batch-size: inputs of any size, a batch at a time."""

import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from text_graphs import identity, node, placeholder, save

X = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
FORMS = {
    "plain": X,
    "fortran": np.asfortranarray(X),
    "big-endian fortran": np.asfortranarray(X.astype(">f8")),
    "float64": X.astype(np.float64),
    "uint8": X.astype(np.uint8),
}


def scaled():
    """y = x * scale + z"""
    inputs = placeholder("x", shape=[-1, 2, 3]), placeholder("scale"), placeholder("z")
    return save(*inputs, node("product", "Mul", "x", "scale"), node("y", "Add", "product", "z"))


def row_sums():
    axis = placeholder("axis", "int32")
    return save(placeholder("x"), axis, node("y", "Sum", "x", "axis"))


def sparse_file(path, shape):
    """Zeros that take no room on the disk."""
    np.lib.format.open_memmap(path, "w+", np.float32, shape)[-1, -1] = 7


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", ["1", "3", "99"])
def test_batches_of_any_size_give_the_whole_result(treadle, form, size):
    np.save("x.npy", FORMS[form])
    np.savez_compressed("in.npz", x=FORMS[form])
    for words in ["--input", "x=x.npy"], ["--inputs", "in.npz"]:
        results = treadle.results(identity(), *words, "--batch-size", size)
        assert_array_equal(results["y"], X, strict=True)


@pytest.mark.parametrize("form", ["plain", "fortran"])
def test_batches_come_from_a_pipe_and_go_to_one(treadle, form):
    np.save("x.npy", FORMS[form])
    words = ["run", identity(), "--input", "x=/dev/stdin", "--output", "/dev/stdout"]
    options = {"input": Path("x.npy").read_bytes(), "encoding": None}
    assert treadle(*words, "--batch-size=4", **options).stdout == treadle(*words, **options).stdout


@pytest.mark.parametrize("output", ["y.npz", "y.npy", "y.csv"])
@pytest.mark.parametrize("rows", [0, 10])
def test_every_format_has_the_bytes_of_a_single_run(treadle, output, rows):
    np.save("x.npy", X[:rows])
    words = ["run", identity(), "--input", "x=x.npy", "--output", output]
    treadle(*words)
    whole = Path(output).read_bytes()
    Path(output).unlink()
    treadle(*words, "--batch-size", "4")
    assert Path(output).read_bytes() == whole


def test_a_long_column_major_array_keeps_its_order(treadle):
    x = np.asfortranarray(np.arange(5_000_000, dtype=np.float32).reshape(-1, 50))
    np.save("x.npy", x)
    results = treadle.results(identity(), "--input", "x=x.npy", "--batch-size", "999")
    assert np.array_equal(results["y"], x)


def test_strings_of_growing_length_are_joined(treadle):
    words = np.array(["a", "", "größe", "b", "the longest of all"])
    np.save("x.npy", words)
    results = treadle.results(identity("string"), "--input", "x=x.npy", "--batch-size", "2")
    assert results["y"].tolist() == [word.encode() for word in words]


@pytest.mark.parametrize("scale", ["2", "2,2,2", "scalar.npy"])
def test_inputs_without_the_batch_axis_go_to_every_batch(treadle, scale):
    np.savez("in.npz", x=X, z=X[::-1])
    np.save("scalar.npy", 2.0)
    words = ["--inputs", "in.npz", "--input", f"scale={scale}", "--fetch=y", "--fetch=product"]
    results = treadle.results(scaled(), *words, "--batch-size", "3")
    assert_array_equal(results["product"], X * 2)
    assert_array_equal(results["y"], X * 2 + X[::-1])


def test_an_input_of_a_fixed_shape_goes_to_every_batch(treadle):
    inputs = placeholder("x", shape=[-1, 2, 3]), placeholder("w", shape=[2, 3])
    graph = save(*inputs, node("y", "Mul", "x", "w"))
    np.savez("in.npz", x=X, w=X[1])
    assert_array_equal(treadle.results(graph, "--inputs=in.npz", "--batch-size=4")["y"], X * X[1])


def test_a_graph_with_a_fixed_batch_takes_that_size(treadle):
    np.save("x.npy", X)
    words = ["--input", "x=x.npy", "--batch-size"]
    assert_array_equal(treadle.results(identity(shape=[5, 2, 3]), *words, "5")["y"], X)
    assert "give --batch-size 5" in treadle.fault(identity(shape=[5, 2, 3]), *words, "2")
    assert "multiple of 4" in treadle.fault(identity(shape=[4, 2, 3]), *words, "4")


@pytest.mark.parametrize("rows", [1, 9])
def test_unequal_lengths_are_never_broadcast(treadle, rows):
    np.savez("in.npz", x=X, z=X[:rows], scale=2.0)
    message = treadle.fault(scaled(), "--inputs", "in.npz", "--batch-size", "3")
    assert f"input 'x' has 10 rows, but 'z' has {rows}" in message


@pytest.mark.parametrize("axis", ["0", "0,1,2"])
def test_a_fetch_without_the_batch_axis_is_refused(treadle, axis):
    np.save("x.npy", X)
    words = ["--input", "x=x.npy", "--input", f"axis={axis}", "--batch-size", "5"]
    assert "fetch 'y' has no batch axis" in treadle.fault(row_sums(), *words)


def test_a_fetch_that_only_happens_to_have_the_batchs_size_is_refused(treadle):
    graph = save(placeholder("x", shape=[-1, 2]), node("y", "Shape", "x"))
    np.save("x.npy", X[:, :, 0])
    assert "it is [2] for any batch" in treadle.fault(graph, "--input=x=x.npy", "--batch-size=2")


def test_a_fetch_whose_rows_change_shape_is_refused(treadle):
    graph = save(placeholder("x"), node("y", "MatMul", "x", "x", transpose_b="b: true"))
    np.save("x.npy", X[:, 0])
    message = treadle.fault(graph, "--input=x=x.npy", "--batch-size=4")
    assert "rows of [4] in one batch and of [2] in another" in message


def test_a_late_fault_names_its_rows_and_leaves_the_earlier_output(treadle):
    np.save("x.npy", np.int64([1, 2, 3, 4, 2**40]))
    Path("y.npy").write_text("earlier")
    words = [identity("int32"), "--input=x=x.npy", "--batch-size=3", "--output=y.npy"]
    assert "rows 3 to 4: input 'x': " in treadle("run", *words, status=1).stderr
    assert Path("y.npy").read_text() == "earlier"
    assert sorted(os.listdir()) == ["graph.pbtxt", "x.npy", "y.npy"]


@pytest.mark.parametrize("form", ["plain", "fortran"])
def test_damage_at_the_end_of_an_archive_is_found(treadle, form):
    np.savez("in.npz", x=FORMS[form])
    whole = Path("in.npz").read_bytes()
    Path("in.npz").write_bytes(whole.replace(X[-1, -1, -1].tobytes(), bytes(4)))
    assert "CRC" in treadle.fault(identity(), "--inputs=in.npz", "--batch-size=3")


def test_a_full_disk_is_a_fault_that_leaves_nothing(treadle):
    sparse_file("x.npy", (1000, 1000))
    message = treadle.fault(
        *(identity(), "--input=x=x.npy", "--batch-size=10"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert "ulimit -f" in message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_terminal_shows_progress_and_a_signal_leaves_nothing(treadle, number):
    np.save("x.npy", X)
    words = ["run", identity(), "--input=x=/dev/stdin", "--batch-size=4", "--output=y.npz"]
    screen, terminal = pty.openpty()
    # A shell starts a job in the background with SIGINT ignored, and its children inherit that.
    command = ["env", "--default-signal=INT", treadle.path, *words]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        run.stdin.write(Path("x.npy").read_bytes()[:-1])
        run.stdin.flush()
        shown = b""
        while b"left" not in shown:
            shown += os.read(screen, 1000)
        run.send_signal(number)
        assert run.wait(60) == -number
    os.close(screen)
    assert b"4 of 10 rows (40%)" in shown
    assert sorted(os.listdir()) == ["graph.pbtxt", "x.npy"]


def test_an_input_over_the_memory_limit_is_refused_unread(treadle):
    sparse_file("x.npy", (1 << 10, 1 << 10))
    header = Path("x.npy").read_bytes()[:128].decode("latin-1")
    words = [identity(), "--input=x=/dev/stdin", "--memory-limit=1M"]
    message = treadle.fault(*words, input=header, encoding="latin-1")
    assert "input 'x' is [1024,1024]" in message
    assert "--batch-size N" in message
    message = treadle.fault(*words, "--batch-size=512", input=header, encoding="latin-1")
    assert "give a smaller --batch-size" in message


@pytest.mark.usefixtures("native")
def test_an_input_larger_than_the_process_may_be_is_scored(treadle):
    sparse_file("x.npy", (1 << 12, 1 << 15))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))

    words = [row_sums(), "--input=x=x.npy", "--input=axis=1", "--threads=1"]
    assert "--batch-size N" in treadle.fault(*words, preexec_fn=cap)
    sums = treadle.results(*words, "--batch-size=16", preexec_fn=cap)["y"]
    assert sums.tolist() == [0] * 4095 + [7]


def test_each_batch_sees_the_variables_that_the_last_has_left(treadle, root):
    model = root / "tests/models/module"
    np.save("ids.npy", [3, 3])
    words = ["--signature=embed", "--input=ids=ids.npy", "--fetch=rows", "--batch-size=1"]
    first, second = treadle.results(model, *words)["rows"]
    assert_allclose(second, 2 * first)


def test_the_trace_holds_the_first_batch(treadle):
    np.savez("in.npz", x=X, z=X, scale=2.0)
    treadle.results(scaled(), "--inputs=in.npz", "--batch-size=4", "--trace=trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [e["args"]["shape"] for e in events if e.get("cat") == "node"] == ["[4,2,3]"]


@pytest.mark.parametrize("words", [["--batch-size=4"], ["--batch-size=0", "--output=y.npz"]])
def test_a_batch_size_needs_an_output_and_a_row(treadle, words):
    assert "--batch-size" in treadle("run", identity(), *words, status=2).stderr


@pytest.mark.parametrize(
    ("word", "status"),
    [("--input=x=x.csv", 1), ("--inputs=x.parquet", 1), ("--output=y.parquet", 2)],
)
def test_tables_are_referred_to_the_python_package(treadle, word, status):
    assert "python -m treadle run" in treadle("run", identity(), word, status=status).stderr
