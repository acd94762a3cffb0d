"""bench --profile. No time is judged, only how the figures hang together."""

import pytest
from text_graphs import constant, node, placeholder, products, save, squarings

QUICK = ("--random-inputs", "--seconds", "0.01", "--profile")


def profile_of(treadle, graph, *words):
    return treadle.json("bench", graph, *QUICK, *words)["profile"]


def test_a_step_has_its_op_its_shape_and_the_nodes_fused_into_it(treadle):
    graph = save(
        placeholder("x", shape=[3, 5]),
        constant("w", 1, [5, 7]),
        node("product", "MatMul", "x", "w"),
        node("y", "Relu", "product"),
    )
    (step,) = profile_of(treadle, graph)["steps"]
    assert (step["node"], step["op"], step["fused"]) == ("product", "MatMul", ["y"])
    assert (step["shape"], step["calls"], step["pieces"]) == ([3, 7], 1, 1)
    text = treadle("bench", graph, *QUICK).stdout
    assert "* product +y" in text
    assert "not a measurement" in text
    assert "profile" not in treadle.json("bench", graph, "--random-inputs", "--seconds", "0.01")


@pytest.mark.parametrize("threads", ["1", "3"])
def test_the_critical_path_of_a_chain_is_all_of_it(treadle, threads):
    profile = profile_of(treadle, products(256, 3), "--threads", threads)
    assert profile["critical_path"] == ["product1", "product2", "y"]
    assert profile["parallelism"] == pytest.approx(1)
    assert [(op["op"], op["calls"]) for op in profile["ops"]] == [("MatMul", 3)]
    assert all(0 < thread["busy_share"] <= 1 for thread in profile["threads"])
    pieces = max(step["pieces"] for step in profile["steps"])
    assert [each["threads"] for each in profile["estimate"]] == [2, 4, 8, 16, 32, 64, 128]
    assert all(1 < each["speedup"] <= min(each["threads"], pieces) for each in profile["estimate"])


def test_independent_steps_offer_parallelism_unless_a_control_edge_orders_them(treadle):
    x, first = placeholder("x", shape=[128, 128]), node("a", "MatMul", "x", "x")
    fetches = ("--fetch", "a", "--fetch", "b", "--threads", "1")
    free = profile_of(treadle, save(x, first, node("b", "MatMul", "x", "x")), *fetches)
    assert len(free["critical_path"]) == 1
    assert 1 < free["parallelism"] <= 2
    ordered = save(x, first, node("then", "NoOp", "^a"), node("b", "MatMul", "x", "x", "^then"))
    assert profile_of(treadle, ordered, *fetches)["critical_path"] == ["a", "b"]


def test_the_critical_path_goes_on_past_a_shape_that_depends_on_data(treadle):
    graph = save(
        placeholder("x", "bool", [9]), node("found", "Where", "x"), node("y", "Neg", "found")
    )
    assert profile_of(treadle, graph)["critical_path"] == ["found", "y"]


def test_the_steps_of_a_loop_count_once(treadle):
    def loop_leaves_out_its_steps():
        profile = profile_of(treadle, squarings(), "--fetch", "m_exit", "--threads", "1")
        ops = {op["op"]: op for op in profile["ops"]}
        assert (ops["While"]["calls"], ops["MatMul"]["calls"]) == (1, 8)
        return ops["While"]["time_us"] < ops["MatMul"]["time_us"]

    # A loop that counted its steps' time would never pass. A busy machine only delays this one.
    assert any(loop_leaves_out_its_steps() for _ in range(100))


def test_a_split_batch_meets_once_and_spreads_over_its_images(treadle):
    graph = save(
        placeholder("x", shape=[8, 256, 256]),
        constant("w", 1, [256, 256]),
        node("first", "BatchMatMulV2", "x", "w"),
        node("between", "Softmax", "first"),
        node("y", "BatchMatMulV2", "between", "w"),
    )
    profile = profile_of(treadle, graph, "--threads", "1")
    assert profile["meetings"] == 1
    assert {step["calls"] for step in profile["steps"]} == {1, 8}
    assert all(step["critical"] for step in profile["steps"])
    speedups = {each["threads"]: each["speedup"] for each in profile["estimate"]}
    assert speedups[8] == pytest.approx(8)
    assert 8 < speedups[16] < 16
