"""`treadle inspect --plan`."""

import re

import pytest
from text_graphs import ODD_NAMES, constant, node, placeholder, save, squarings


@pytest.fixture
def graph(treadle):
    return save(
        placeholder("x", shape=[-1, 3]),
        constant("w", 2, [3, 2]),
        constant("b", 1, [2]),
        node("product", "MatMul", "x", "w"),
        node("biased", "BiasAdd", "product", "b"),
        node("hidden", "Relu", "biased"),
        node("gate", "Sigmoid", "hidden"),
        node("y", "Mul", "hidden", "gate"),
    )


def test_the_plan_shows_what_was_fused_and_where_each_buffer_lies(treadle, graph):
    text = treadle("inspect", graph, "--plan", "--batch", "4").stdout
    assert text.startswith("; 2 steps, one after another, in an arena of ")
    assert re.sub(r"arena\+\d+", "arena", text).splitlines()[1:] == [
        "%0: float32[4,3] = argument x",
        "",
        "#0  cpu  ; product (MatMul) + biased + hidden",
        "    %1: float32[4,2] @arena = relu(add(matmul(%0, weights[3,2]), weights[2]))",
        "",
        "#1  cpu  ; y (Mul) + gate",
        "    %2: float32[4,2] @result = mul(%1, sigmoid(%1))",
    ]


def test_a_loop_is_one_step_and_a_branch_ends_the_plan(treadle):
    text = treadle("inspect", squarings(), "--plan", "--fetch", "m_exit").stdout
    assert re.search(r"\(While\)\n.* = loop\(.*%0.*\)\n\n#1  cpu\n +branch\(%\d\) after #0", text)
    assert re.search(r"the run plans \d+ more nodes", text)


def test_the_drawing_has_a_box_for_each_step_and_an_edge_for_each_buffer(treadle, graph):
    dot = treadle("inspect", graph, "--plan", "--dot").stdout
    assert re.findall(r'(\w)\d+ -> (\w+) \[label="(%\d)"', dot) == [
        ("a", "s0", "%0"),
        ("s", "s1", "%1"),
    ]
    assert r"#0  cpu\lproduct (MatMul)\l+ biased\l+ hidden\l" in dot


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_cannot_break_a_line_or_a_label(treadle, name):
    graph = save(placeholder("x", shape=[2]), node(name, "Neg", "x"), node("y", "Exp", name))
    assert treadle("inspect", graph, "--plan").stdout.count("\n") == 5
    dot = treadle("inspect", graph, "--plan", "--dot").stdout
    assert re.search(r'^  s0 \[label="([^"\\\n]|\\.)*", fillcolor=white\];$', dot, re.M)


def test_a_graph_that_cannot_run_has_no_plan(treadle):
    graph = save(placeholder("x", shape=[2]), node("y", "DecodeJpeg", "x"))
    assert "DecodeJpeg" in treadle("inspect", graph, "--plan", status=1).stderr


@pytest.mark.parametrize("words", [("--batch", "2"), ("--device", "cpu", "--dot")])
def test_options_of_the_plan_ask_for_it(treadle, graph, words):
    assert "--plan" in treadle("inspect", graph, *words, status=2).stderr
