"""CSV and Parquet, through `python -m treadle`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from text_graphs import identity, node, placeholder, save

import treadle as package
from treadle._tables import csv_reader, parquet
from treadle._tables.command import run

PROGRAM = str(Path(package.__file__).parent / "bin/treadle")
FRAME = pd.DataFrame({"height": [1.5, 2.0, -3.25], "smokes": [True, False, True], "age": [3, 0, 7]})
MATRIX = FRAME.to_numpy(np.float32)
CLEAN = "1.5,1,3\n2,0,0\n-3.25,1,7\n"
SAVED = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\na,b,c\n\n" + CLEAN + "  \n\n",
    "a delimiter at each line's end": ("a,b,c\n" + CLEAN).replace("\n", ",\n"),
    "semicolons": CLEAN.replace(",", ";").replace("1.5", "1.500"),
    "spaces": CLEAN.replace(",", ", "),
    "tabs": CLEAN.replace(",", "\t"),
    "header": FRAME.to_csv(index=False),
    "index": "\ufeff" + FRAME.to_csv(lineterminator="\r\n"),
    "quoted": FRAME.to_csv(quoting=1),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "numbered columns": pd.DataFrame(MATRIX).to_csv(index=False),
    "numbered columns and rows": pd.DataFrame(MATRIX).to_csv(),
    "savetxt": "# a,b,c\n" + CLEAN.replace("1.5", "1.500000e+00"),
}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(csv_reader, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(parquet, "_BLOCK_BYTES", 16)


def score(*words, output="out.npz"):
    assert run(PROGRAM, ["run", *words, "--output", output]) == 0
    return dict(np.load(output)) if output.endswith(".npz") else None


def refusal(*words, output="unwritten.parquet"):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    with pytest.raises(package.Error) as raised:
        score(*words, output=output)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
    return str(raised.value)


def people():
    inputs = [placeholder("age", "int64", [-1, 1]), placeholder("name", "string", [-1])]
    return save(*inputs, node("years", "Identity", "age"), node("who", "Identity", "name"))


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_file_as_people_save_it_reads_like_a_clean_one(form):
    Path("x.csv").write_bytes(SAVED[form].encode())
    results = score(identity(shape=[-1, 3]), "--input", "x=x.csv", "--batch-size", "2")
    assert_array_equal(results["y"], MATRIX, strict=True)


def test_a_first_line_that_could_be_either_is_pointed_out(capsys):
    Path("x.csv").write_text("0,1,2\n3,4,5\n")
    assert score(identity("int32"), "--input=x=x.csv")["y"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert "'0,1,2', is taken for data" in capsys.readouterr().err


def test_a_fraction_may_come_long_after_whole_numbers():
    Path("x.csv").write_text("1\n" * 200 + "0.5\nnan\n")
    results = score(identity(shape=[-1]), "--input=x=x.csv")
    assert_array_equal(results["y"], [1] * 200 + [0.5, np.nan])


def test_parquet_loses_its_index_and_its_rows_take_the_inputs_shape():
    FRAME.set_index(pd.Index([5, 9, 2], name="id")).to_parquet("x.parquet")
    results = score(identity(shape=[-1, -1, 1]), "--input", "x=x.parquet")
    assert_array_equal(results["y"], MATRIX[:, :, None], strict=True)


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"])
def test_columns_feed_the_inputs_of_their_names(path):
    names = ["007", "Ann, B.", *"abcdefghijklmnopqrst", "two\nlines, größe"]
    ages = [2**62 + row for row in range(len(names))]
    frame = pd.DataFrame({"note": "unused", "name": names, "age": ages})
    frame.to_csv(path) if path.endswith(".csv") else frame.to_parquet(path)
    score(people(), "--inputs", path, "--batch-size", "5", output="out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "years": [[age] for age in ages],
        "who": [name.encode() for name in names],
    }


@pytest.mark.parametrize("path", ["y.parquet", "y.csv"])
def test_a_table_that_is_written_reads_back_exactly(path):
    x = np.random.default_rng(0).normal(size=(5, 2, 1)).astype(np.float32)
    np.save("x.npy", x)
    score(identity(shape=[-1, 2, 1]), "--input=x=x.npy", output=path)
    assert_array_equal(score("graph.pbtxt", f"--input=x={path}")["y"], x, strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n" + "1,2\n" * 40 + "3,\n", "column 'b', row 41: a value is missing"),
        ("1,NA\n", "column '2', row 1: a value is missing"),
        ("a,city\n1,Oslo\n", "column 'city', row 1: it holds text, 'Oslo'"),
        ("a,b\n1,2.5\n", "column 'b': the graph takes int32, and float64 is never"),
        ("a,b\n1,3000000000\n", "column 'b': the graph takes int32, which cannot hold"),
        ("id,a,b\n1,2,3\n", "is [?,2], but a row has 3 values, in the columns 'id', 'a', 'b'"),
        ("a,b\n1,2\n3\n", "Expected 2 columns, got 1"),
        ("a;b\n1;1.700\n", "column 'b', row 1: the point in '1.700' may mark thousands"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("a\0,\0b\0", "UTF-8"),
    ],
)
def test_a_csv_file_that_cannot_be_fed_says_where(text, cause):
    Path("x.csv").write_text(text)
    message = refusal(identity("int32", [-1, 2]), "--input=x=x.csv")
    assert message.startswith("cannot read 'x.csv': ")
    assert cause in message


def test_a_parquet_file_that_cannot_be_fed_says_where():
    pq.write_table(pa.table({"a": [1, 2], "b": [1.5, None]}), "x.parquet")
    assert "column 'b': it has masked or missing" in refusal(identity(), "--input=x=x.parquet")
    message = refusal(people(), "--inputs=x.parquet")
    assert "columns are 'a', 'b', and the inputs that it could feed are 'age', 'name'" in message
    Path("x.parquet").write_bytes(Path("x.parquet").read_bytes()[:-9])
    assert "cannot read 'x.parquet'" in refusal(identity(), "--input=x=x.parquet")


@pytest.mark.parametrize("path", ["x.csv", "x.parquet"])
def test_an_output_never_replaces_a_table_that_is_read(path):
    FRAME.to_csv("x.csv")
    FRAME.to_parquet("x.parquet")
    assert "another name" in refusal(identity(), f"--input=x={path}", output=f"./{path}")


def test_fetches_of_unequal_length_leave_the_earlier_table():
    graph = save(placeholder("x"), node("y", "Identity", "x"), node("size", "Size", "x"))
    Path("y.parquet").write_text("earlier")
    assert "'y' has 3 rows and 'size' has 1" in refusal(
        graph, "--input=x=1,2,3", output="y.parquet"
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--input", "x=x.csv"], 0, ""),
        (["--input", "x=absent.csv"], 1, "treadle: error: cannot read 'absent.csv'"),
        (["--input", "z=x.csv"], 1, "the inputs are 'x'"),
        (["--input", "x=x.csv", "--threads", "many"], 2, "--threads"),
    ],
)
def test_the_module_has_the_commands_exit_statuses(words, status, message):
    Path("x.csv").write_text(CLEAN)
    command = [sys.executable, "-m", "treadle", "run", identity(), *words, "--output=y.parquet"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, Path("y.parquet").exists()) == (status, status == 0), done.stderr
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_without_pyarrow_the_command_says_what_to_install(python):
    script = """
        import sys, treadle.__main__
        sys.modules["pyarrow"] = None
        try:
            treadle.__main__.main()
        except SystemExit as end:
            print(end)
    """
    assert "need pyarrow" in python(script, "run", "model.pb", "--input", "x=x.csv")
