"""A node's name may hold any bytes, and stays text wherever it is shown."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from text_graphs import ODD_NAMES, node, placeholder, save

SVG = "{http://www.w3.org/2000/svg}"
PROFILE = ("--random-inputs", "--seconds", "0.001", "--profile")

each_name = pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)


@pytest.fixture
def graph(treadle, name):
    return save(placeholder("x", shape=[1]), node(name, "Neg", "x"))


def as_unicode(name, encoding="utf-8"):
    return name.encode(errors="surrogateescape").decode(encoding, errors="replace")


def as_shown(name):
    def escaped(character):
        return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))

    return "".join(each if each.isprintable() else escaped(each) for each in name)


def parse(text):
    assert text.isascii()
    return json.loads(text)


@each_name
def test_in_json(treadle, graph, name):
    inspection = parse(treadle("inspect", graph, "--json").stdout)
    assert inspection["outputs"][0]["name"] == as_unicode(name)
    profile = parse(treadle("bench", graph, *PROFILE, "--json").stdout)["profile"]
    assert profile["critical_path"] == [profile["steps"][0]["node"]] == [as_unicode(name)]


@each_name
def test_in_a_trace(treadle, graph, name):
    treadle("run", graph, "--input", "x=[1]", "--trace", "trace.json")
    events = parse(Path("trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert as_unicode(name) in [event["name"] for event in events]


@each_name
def test_in_an_archive(treadle, graph, name):
    if "\0" in name:
        assert "cannot be a key" in treadle.fault(graph, "--input", "x=[1]")
        return
    # A zip archive's names are UTF-8 if they can be, and else read as code page 437.
    key = name if name == as_unicode(name) else as_unicode(name, "cp437")
    assert treadle.results(graph, "--input", "x=[1]", f"--fetch={name}") == {key: -1}
    Path("out.npz").rename("in.npz")
    assert treadle.results(
        save(placeholder(name), node("y", "Neg", name)), "--inputs", "in.npz"
    ) == {"y": 1}


@each_name
def test_in_a_drawing(treadle, graph, name):
    lines = treadle("inspect", graph, "--dot").stdout.splitlines()
    box = r'  n\d \[label="([^"\\&]|\\["\\n]|&amp;)*", fillcolor=\w+\];'
    assert len(lines) == 6
    assert sum(bool(re.fullmatch(box, line)) for line in lines) == 2


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_as_graphviz_draws_them(treadle):
    drawing = treadle("inspect", save(*map(placeholder, ODD_NAMES)), "--dot").stdout
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=drawing.encode()))
    labels = {text.text for text in svg.iter(f"{SVG}text")}
    assert labels == {"Placeholder", *map(as_shown, ODD_NAMES)}


@pytest.mark.parametrize("name", [name for name in ODD_NAMES if "\0" not in name], ids=ascii)
def test_a_path_in_a_plot_and_beside_csv(treadle, graph, name):
    path = "./" + name.replace("/", "_")
    Path(graph).rename(path)
    words = ("scale", path, "--random-inputs", "--max-threads", "1", "--seconds", "0.001")
    _, row = treadle(*words, "--csv", "--plot", "plot.svg").stdout.splitlines()
    assert re.fullmatch(r"[\w.,+-]+", row, re.A)
    title = ElementTree.parse("plot.svg").getroot().find(f"{SVG}title").text
    assert title == f"Weak scaling of {as_shown(path)}" == treadle(*words).stdout.split("\n")[0]


@each_name
def test_on_the_terminal(treadle, graph, name):
    summary = treadle("run", graph, "--input", "x=[1]").stdout
    assert summary.splitlines()[1] == "  -1"
    for text in summary, treadle("inspect", graph).stdout, treadle("bench", graph, *PROFILE).stdout:
        assert as_shown(name) in text
        assert text.replace("\n", "").isprintable()


@each_name
@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("Fancy", [], "not supported"),
        ("MatMul", ["x", "x"], "rank"),
        ("Placeholder", [], "--shape"),
    ],
)
def test_in_an_error(treadle, name, op, inputs, cause):
    graph = save(placeholder("x", shape=[1]), node(name, op, *inputs), node("y", "Neg", name))
    error = treadle.fault(graph, "--random-inputs", "--fetch", "y")
    assert "\n  ".join(map(as_shown, name.split("\n"))) in error
    assert cause in error
    assert error.replace("\n", "").isprintable()


def test_a_name_that_ends_like_a_port_is_not_taken_for_one(treadle):
    graph = save(
        placeholder("x", shape=[]),
        placeholder("x:0", shape=[]),
        node("y", "Neg", "x"),
        node("y:0", "Neg", "x:0:0"),
    )
    assert treadle.results(graph, "--input=x=1", "--input=x:0:0=2") == {"y": -1, "y:0:0": -2}
    assert [each["name"] for each in treadle.json("inspect", graph)["inputs"]] == ["x", "x:0:0"]
