"""A function does all that it does in TensorFlow, and its names mean the same tensors."""

import pytest
from text_graphs import constant, node, placeholder, save


def function(name, *nodes, **results):
    outputs = "".join(f'output_arg {{ name: "{key}" }}' for key in results)
    returns = "".join(f'ret {{ key: "{key}" value: "{value}" }}' for key, value in results.items())
    body = "".join(each.replace("node", "node_def", 1) for each in nodes)
    signature = f'signature {{ name: "{name}" input_arg {{ name: "x" }} {outputs} }}'
    return f"function {{ {signature} {body} {returns} }}"


def calling(*functions):
    """y = f(x)"""
    return save(placeholder("x"), node("y", "f", "x"), f"library {{ {' '.join(functions)} }}")


POSITIVE = constant("zero", 0), node("ok", "Greater", "x", "zero:output")
CHECK = *POSITIVE, node("check", "Assert", "ok:z", "x")
CHECKED = function("g", *CHECK, z="x")
G = 'func { name: "g" }'
FLOAT = "list { type: DT_FLOAT }"


def loop(*waits):
    """Negates x until it is positive, and checks it in each pass."""
    return (
        node("enter", "Enter", "x", frame_name='s: "loop"'),
        node("merge", "Merge", "enter:output", "next:output"),
        node("negated", "Neg", "merge:output"),
        node("more", "Less", "merge:output", "negated:y"),
        node("goes_on", "LoopCond", "more:z"),
        node("switch", "Switch", "merge:output", "goes_on:output"),
        node("body", "Neg", "switch:output_true"),
        node("never", "Less", "body:y", "body:y"),
        node("check", "Assert", "never:z", "body:y"),
        node("next", "NextIteration", "body:y", *waits),
        node("exit", "Exit", "switch:output_false"),
    )


@pytest.mark.parametrize(
    "nodes",
    [
        CHECK,
        [node("call", "g", "x")],
        [node("call", "StatefulPartitionedCall", "x", f=G, Tin=FLOAT, Tout=FLOAT)],
        [node("if", "If", "x", "x", then_branch=G, else_branch=G, Tin=FLOAT, Tout=FLOAT)],
        [
            *POSITIVE,
            node("guard", "Switch", "ok:z", "ok:z"),
            node("check", "Assert", "guard:output_false", "x"),
        ],
        loop("^check"),
    ],
    ids=["plain", "called", "partitioned", "if", "guarded", "in a loop"],
)
def test_an_assert_runs_though_nothing_names_it(treadle, nodes):
    graph = calling(function("f", *nodes, z="x"), CHECKED)
    assert treadle.results(graph, "--input", "x=2")["y"] == 2
    assert "assertion failed" in treadle.fault(graph, "--input", "x=-2")


INLINED = {"_lower_using_switch_merge": "b: true"}
NEGATIVE = function(
    "negative", constant("zero", 0), node("is", "Less", "x", "zero:output"), z="is:z"
)
CHECKED_ABS = function("g", *CHECK, node("abs", "Abs", "x"), z="abs:y")


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("If", ["x", "x"], {"then_branch": G, "else_branch": G, "Tin": FLOAT, "Tout": FLOAT}),
        ("While", ["x"], {"cond": 'func { name: "negative" }', "body": G, "T": FLOAT}),
    ],
)
def test_an_unused_assert_in_inlined_control_flow_is_dropped(treadle, op, inputs, attributes):
    def graph(**marks):
        call = node("y", op, *inputs, **attributes, **marks)
        return save(placeholder("x"), call, f"library {{ {CHECKED_ABS} {NEGATIVE} }}")

    assert treadle.results(graph(**INLINED), "--input", "x=-2")["y"] == 2
    assert "assertion failed" in treadle.fault(graph(), "--input", "x=-2")
    inner = function("f", node("n", op, *inputs, **attributes, **INLINED), z="n:output:0")
    nested = calling(inner, CHECKED_ABS, NEGATIVE)
    assert "assertion failed" in treadle.fault(nested, "--input", "x=-2")


def test_a_partitioned_call_runs_an_unused_assert_only_if_it_is_waited_for(treadle):
    def graph(*waits):
        call = node("call", "StatefulPartitionedCall", "x", f=G, Tin=FLOAT, Tout=FLOAT)
        y = node("y", "Neg", "call", *waits)
        return save(placeholder("x"), call, y, f"library {{ {CHECKED} }}")

    assert treadle.results(graph(), "--input", "x=-2")["y"] == 2
    assert "assertion failed" in treadle.fault(graph("^call"), "--input", "x=-2")


def test_an_assert_that_its_loop_does_not_wait_for_is_refused(treadle):
    graph = calling(function("f", *loop(), z="exit:output"))
    assert "control_dependencies" in treadle.fault(graph, "--input", "x=-2")


def test_an_unneeded_node_with_no_side_effect_is_not_judged(treadle):
    odd = node("odd", "Unheard", "x")
    graph = calling(
        function("f", odd, node("call", "g", "x"), z="x"), function("g", odd, z="odd:y")
    )
    assert treadle.results(graph, "--input", "x=2")["y"] == 2


def test_a_called_functions_results_are_told_apart_by_name(treadle):
    pair = function("pair", node("neg", "Neg", "x:0"), same="x", negated="neg:y")
    graph = calling(function("f", node("call", "pair", "x"), z="call:negated:0"), pair)
    assert treadle.results(graph, "--input", "x=2")["y"] == -2


def test_the_output_names_of_every_op_with_several_are_known(treadle):
    outputs = {
        line.split()[0]: line.partition("->")[2]
        for line in treadle("ops").stdout.split("\n")
        if "->" in line
    }
    several = [op for op, text in outputs.items() if any(mark in text for mark in ",*.")]
    assert "TopKV2" in several
    for op in several:
        graph = calling(function("f", node("n", op), z="n:wrong:0"))
        assert f"{op} has no output 'wrong'" in treadle.fault(graph, "--input", "x=2")


def test_a_function_may_not_have_an_ops_name(treadle):
    graph = save(placeholder("x"), node("y", "Abs", "x"), f"library {{ {function('Abs', z='x')} }}")
    assert "rename the function" in treadle.fault(graph, "--input", "x=-2")


def test_inspect_counts_the_ops_of_a_function_that_is_called_by_its_name(treadle):
    graph = calling(function("f", node("n", "Neg", "x"), z="n:y"))
    assert treadle.json("inspect", graph)["op_counts"] == {"Placeholder": 1, "f": 1, "Neg": 1}
