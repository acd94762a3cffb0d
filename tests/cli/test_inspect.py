"""`treadle inspect` and `treadle ops`."""

import re

import pytest
from text_graphs import constant, node, placeholder, save


@pytest.fixture
def graph(treadle):
    """It runs as far as `product`."""
    return save(
        placeholder("x", shape=[-1, 3]),
        constant("weights", 2, [3, 2]),
        node("product", "MatMul", "x", "weights"),
        node("image", "DecodeJpeg", "product", "^x"),
        node("record", "ParseTensor", "image"),
        node("y", "Neg", "record:1"),
    )


def test_inputs_outputs_ops_and_weights_are_listed(treadle, graph):
    report = treadle.json("inspect", graph, "--fetch", "product")
    floats = {"dtype": "float32", "has_default": False}
    assert report["inputs"] == [{"name": "x", "shape": [None, 3], **floats}]
    assert report["outputs"] == [{"name": "product", "shape": [None, 2], **floats}]
    assert report["node_count"] == 3
    assert report["op_counts"] == {"Placeholder": 1, "Const": 1, "MatMul": 1}
    assert (report["will_run"], report["obstacles"], report["weight_bytes"]) == (True, [], 24)

    text = treadle("inspect", graph, "--fetch", "product").stdout
    assert "  x  float32  [?,3]\n" in text
    assert text.endswith("3 nodes, with 24 B of weights.\nThe graph will run.\n")


def ints(name, *values):
    sizes = f"dim {{ size: {len(values)} }}"
    tensor = f"tensor {{ dtype: DT_INT32 tensor_shape {{ {sizes} }} int_val: {list(values)} }}"
    return node(name, "Const", dtype="type: DT_INT32", value=tensor)


def report_on(treadle, shape, *nodes):
    """Of the node `y`."""
    return treadle.json("inspect", save(placeholder("x", shape=shape), *nodes), "--fetch", "y")


def capped(name):
    """x[:, :10]"""
    bounds = ints("begin", 0, 0), ints("end", 0, 10), ints("steps", 1, 1)
    return *bounds, node(name, "StridedSlice", "x", "begin", "end", "steps", end_mask="i: 1")


def test_a_capped_size_of_an_open_axis_is_open(treadle):
    assert report_on(treadle, [2, -1], *capped("y"))["outputs"][0]["shape"] == [2, None]
    assert report_on(treadle, [-1, 50], *capped("y"))["outputs"][0]["shape"] == [None, 10]


def test_a_fault_that_some_size_avoids_is_no_obstacle(treadle):
    reshape = ints("sizes", 6), node("y", "Reshape", "part", "sizes")
    assert report_on(treadle, [2, -1], *capped("part"), *reshape)["will_run"]
    assert not report_on(treadle, [2, 50], *capped("part"), *reshape)["will_run"]


def test_known_sizes_pass_through_a_vector_with_open_ones(treadle):
    nodes = (
        node("shape", "Shape", "x"),
        ints("order", 2, 0),
        node("picked", "Gather", "shape", "order"),
        constant("one", 1),
        node("y", "Fill", "picked", "one"),
    )
    assert report_on(treadle, [-1, 3, 5], *nodes)["outputs"][0]["shape"] == [5, None]


def test_an_op_with_no_rule_gives_an_unknown_shape(treadle):
    (output,) = report_on(treadle, [-1, 3], node("y", "Where", "x"))["outputs"]
    assert (output["dtype"], output["shape"]) == ("int64", None)


def test_a_type_that_only_the_kernel_refuses_is_an_obstacle(treadle):
    cast = node("cast", "Cast", "x", DstT="type: DT_COMPLEX64")
    report = report_on(treadle, [-1, 3], cast, ints("axis", 0), node("y", "Cumsum", "cast", "axis"))
    (obstacle,) = report["obstacles"]
    assert "'y'" in obstacle["cause"]
    assert "complex64" in obstacle["cause"]


@pytest.mark.parametrize(("mark", "outputs"), [("true", ["y", "z"]), ("false", ["z"])])
def test_a_node_marked_as_an_output_is_one_though_another_uses_it(treadle, mark, outputs):
    y = node("y", "Neg", "x", _is_output=f"b: {mark}")
    report = treadle.json("inspect", save(placeholder("x"), y, node("z", "Neg", "y")))
    assert [output["name"] for output in report["outputs"]] == outputs


def test_every_obstacle_is_listed_at_once(treadle, graph):
    report = treadle.json("inspect", graph)
    assert not report["will_run"]
    found = {(obstacle["node"], obstacle["op"]) for obstacle in report["obstacles"]}
    assert found == {("image", "DecodeJpeg"), ("record", "ParseTensor")}

    verdict = treadle("inspect", graph).stdout.split("will not run")[1]
    assert "node 'image' (DecodeJpeg)" in verdict
    assert "node 'record' (ParseTensor)" in verdict


def test_a_fault_of_the_whole_graph_has_no_node(treadle):
    graph = save(node("a", "Neg", "b"), node("b", "Neg", "a"))
    (obstacle,) = treadle.json("inspect", graph, "--fetch", "a")["obstacles"]
    assert (obstacle["node"], obstacle["op"]) == (None, None)
    assert "cycle" in obstacle["cause"]


def test_obstacles_with_one_cause_share_a_line(treadle):
    graph = save(*(node(f"n{i}", "NoSuchOp") for i in range(10)))
    assert "and 7 more (NoSuchOp)" in treadle("inspect", graph).stdout


def test_a_feed_cuts_off_the_obstacles_before_it(treadle, graph):
    assert treadle.json("inspect", graph, "--feed", "record:1")["will_run"]


def test_an_unknown_fetch_is_a_fault(treadle, graph):
    assert "product" in treadle("inspect", graph, "--fetch", "prodcut", status=1).stderr


def test_the_drawing_has_each_node_and_edge(treadle, graph):
    text = treadle("inspect", graph, "--dot").stdout
    boxes = re.findall(r'(n\d+) \[label="(\w+)\\n\w+", fillcolor=(\w+)\]', text)
    names = {key: name for key, name, _ in boxes}
    edges = re.findall(r"(n\d+) -> (n\d+) ?(.*);", text)
    assert {(names[source], names[target], style) for source, target, style in edges} == {
        ("x", "product", ""),
        ("weights", "product", ""),
        ("product", "image", ""),
        ("x", "image", "[style=dashed]"),
        ("image", "record", ""),
        ("record", "y", "[label=1]"),
    }
    assert {name for _, name, colour in boxes if colour == "salmon"} == {"image", "record"}


def test_ops_are_listed_with_their_devices(treadle):
    ops = treadle.json("ops")
    assert ops["MatMul"] == ["cpu", "cuda"]
    assert ops["Where"] == ["cpu"]
    assert [line.split()[0] for line in treadle("ops").stdout.splitlines()[1:]] == list(ops)


def test_every_op_is_named_in_a_test(treadle, root):
    paths = [*(root / "tests").rglob("*.cc"), root / "tests/cli/test_models.py"]
    paths.append(root / "tests/python/test_ops.py")
    sources = "".join(path.read_text() for path in paths)
    # tests/python runs these, and compares the results with TensorFlow's.
    runs = [["updates.pb.gz", "--target=step"], ["checkpoint", "--target=train"]]
    runs += [["module", f"--signature={key}"] for key in ("train", "loops", "embed")]
    untested = {op for op in treadle.json("ops") if f'"{op}"' not in sources}
    for model, choice in runs:
        untested -= {*treadle.json("inspect", root / "tests/models" / model, choice)["op_counts"]}
    assert untested == set()


def test_the_manuals_table_of_ops_is_current(treadle, root):
    table = treadle("ops", "--markdown").stdout
    assert (root / "docs" / "ops.md").read_text().endswith(table), "run tools/dev ops-table"
