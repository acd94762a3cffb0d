"""Loading, running and preparing."""

import gc
import json
import types
import weakref

import numpy as np
import pytest
from text_graphs import ODD_NAMES, constant, node, placeholder
from workloads import DEMO, check_demo, endless, identity, session_of, square

import treadle
from treadle import TensorInfo

GRAPH = DEMO / "shapes.pb"


@pytest.fixture
def arithmetic():
    return session_of(
        placeholder("a", shape=[-1]),
        constant("ten", 10),
        placeholder("b", default="ten"),
        node("sum", "AddV2", "a", "b"),
        node("difference", "Sub", "a", "b"),
    )


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_graph_is_a_path_or_bytes_and_gives_tensorflows_result(form):
    check_demo(treadle.Session(form(GRAPH)))


def test_a_session_keeps_no_reference_to_a_mutable_buffer():
    content = bytearray(GRAPH.read_bytes())
    session = treadle.Session(content)
    content.clear()
    check_demo(session)


def test_one_name_gives_an_array_and_several_give_a_list(arithmetic):
    feeds = {"a": [1, 2]}
    assert arithmetic.run("sum", feeds).tolist() == [11, 12]
    for names in (["difference", "sum:0"], ("difference", "sum"), iter(["difference", "sum"])):
        assert [y.tolist() for y in arithmetic.run(names, feeds)] == [[-9, -8], [11, 12]]
    assert [y.tolist() for y in arithmetic.run(["sum"], feeds)] == [[11, 12]]
    assert [y.tolist() for y in arithmetic.run(feeds=feeds)] == [[11, 12], [-9, -8]]
    assert arithmetic.run([], feeds) == []
    assert arithmetic.run("ten") == 10


def test_feeds_are_matched_by_name_in_any_mapping(arithmetic):
    for feeds in ({"a": [5], "b": 2}, {"b": 2, "a": [5]}, types.MappingProxyType({"a": [13]})):
        assert arithmetic.run("difference", feeds) == 3


def test_a_list_of_names_may_change_between_runs(arithmetic):
    names = ["sum"]
    assert arithmetic.run(names, {"a": [1]}) == [11]
    names[0] = "difference"
    assert arithmetic.run(names, {"a": [1]}) == [-9]


def test_more_calls_than_are_cached_stay_right():
    session = session_of(*(constant(f"c{i}", i) for i in range(100)))
    assert [session.run(f"c{i % 100}") for i in range(200)] == [*range(100)] * 2


def test_a_prepared_call_takes_its_feeds_in_order_and_outlives_its_session():
    call = session_of(placeholder("a"), placeholder("b"), node("y", "Sub", "a", "b")).prepare(
        ["y"], ["b", "a"]
    )
    assert call(1, 5) == [4]
    with pytest.raises(treadle.Error, match="takes 2 inputs, but was given 1"):
        call(1)


def test_without_names_a_call_takes_what_must_be_fed(arithmetic):
    assert arithmetic.prepare("sum")([1]) == 11
    assert arithmetic.prepare()([1]) == [11, -9]


def test_inputs_and_outputs_have_types_and_shapes():
    session = treadle.Session(GRAPH)
    assert session.inputs == [TensorInfo("images", "float32", (None, 32, 32, 1), False)]
    assert session.outputs == [TensorInfo("shape", "int64", (None,), False)]
    assert identity().inputs[0].shape is None


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_a_name_may_hold_any_bytes_and_errors_stay_printable(name):
    session, trace = session_of(placeholder("x"), node(name, "Neg", "x")), treadle.Trace()
    assert session.outputs[0].name == name
    assert session.run(name, {"x": 1}, trace=trace) == -1
    traced = json.loads(trace.to_json())["traceEvents"][-1]["name"]
    assert traced == name.encode(errors="surrogateescape").decode(errors="replace")

    session = session_of(placeholder(name), node("y", "Neg", name))
    assert session.run("y", {name: 1}) == -1
    for feeds, cause in [({}, "must be fed"), ({name: "text"}, "the graph takes float32")]:
        with pytest.raises(treadle.Error, match=cause) as error:
            session.run("y", feeds)
        assert str(error.value).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("fetch", "feeds", "cause"),
    [
        ("nothing", {"x": [[1]]}, "'nothing'"),
        ("y", {}, "'x'.*must be fed"),
        ("y", {"x": [[1]], "z": 1}, "'z'"),
        ("y", {"x": [[1, 2]]}, "node 'y' .MatMul.: inner sizes differ"),
    ],
)
def test_a_fault_names_its_cause_and_leaves_the_session_usable(fetch, feeds, cause):
    session = square()
    with pytest.raises(treadle.Error, match=cause):
        session.run(fetch, feeds)
    assert session.run("y", {"x": [[3]]}) == 9


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        ("absent.pb", {}, "absent.pb"),
        (".", {}, "cannot load '.'"),
        (f"{GRAPH}\0", {}, "null character"),
        (b"\x00\x01", {}, "cannot load"),
        (GRAPH, {"device": "tpu"}, "'tpu'"),
        (GRAPH, {"intra_op": -1}, "intra_op"),
        (GRAPH, {"memory_limit": -1}, "memory_limit"),
    ],
)
def test_a_session_that_cannot_be_made_says_why(graph, options, cause):
    with pytest.raises(treadle.Error, match=cause):
        treadle.Session(graph, **options)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: treadle.Session(3),
        lambda: treadle.Session(GRAPH, inter_op=1.5),
        lambda: identity().run(3),
        lambda: identity().run([3]),
        lambda: identity().run("y", {3: 1}),
        lambda: identity().run("y", np.ones(3)),
        lambda: identity().run("y", {"x": 1}, timeout="soon"),
        lambda: identity().prepare("y")(1, speed=2),
    ],
)
def test_an_argument_of_the_wrong_type_is_a_type_error(misuse):
    with pytest.raises(TypeError):
        misuse()


def test_the_device_is_the_one_that_the_session_got():
    assert identity().device == "cpu"
    assert identity(device="auto").device in ("cpu", "cuda:0")


def test_the_memory_limit_refuses_a_run():
    with pytest.raises(treadle.Error, match="memory limit"):
        square(memory_limit=1000).run("y", {"x": np.ones((100, 100), np.int32)})


def test_lack_of_memory_is_a_memory_error(python):
    script = """
        import resource, numpy as np, pytest
        from text_graphs import node, placeholder
        from workloads import session_of

        session = session_of(
            placeholder("a"), placeholder("b"), node("outer", "MatMul", "a", "b"),
            node("inner", "MatMul", "outer", "a"),
        )
        feeds = lambda size: {"a": np.ones((size, 1), "f"), "b": np.ones((1, size), "f")}
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + (128 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for fetch in ("outer", "inner"):  # NumPy's allocation, and then the library's
            with pytest.raises(MemoryError):
                session.run(fetch, feeds(8192))
        print(session.run("inner", feeds(2)).tolist())
    """
    assert python(script) == "[[2.0], [2.0]]\n"


def test_a_timeout_stops_a_run():
    session = endless()
    with pytest.raises(treadle.Stopped):
        session.run("y", {"go": True}, timeout=0.01)
    with pytest.raises(treadle.Stopped):
        session.prepare("y")(True, timeout=0.01)
    assert not session.run("y", {"go": False}, timeout=float("inf"))
    for timeout in (-1, float("nan")):
        with pytest.raises(treadle.Error, match="timeout"):
            session.run("y", {"go": False}, timeout=timeout)


def test_runs_append_to_a_trace():
    session, trace = square(), treadle.Trace()
    session.run("y", {"x": [[2]]}, trace=trace)
    session.prepare("y")([[2]], trace=trace)
    events = json.loads(trace.to_json())["traceEvents"]
    steps = [(event["name"], event["args"]["op"]) for event in events if event.get("cat") == "node"]
    assert steps == [("y", "MatMul")] * 2


def test_a_bound_call_reads_its_inputs_anew_and_writes_over_its_results(arithmetic):
    a, b = np.float32([1, 2]), [10, 20]
    bound = arithmetic.prepare(["sum", "difference"], ["a", "b"]).bind(a, b)
    first = bound()
    assert [y.tolist() for y in first] == [[11, 22], [-9, -18]]
    a[0], b[1] = 5, 0
    second = bound()
    assert [y.tolist() for y in second] == [[15, 2], [-5, 2]]
    assert all(x is y for x, y in zip(first, second, strict=True))


def test_a_bound_call_leaves_a_list_that_is_held_and_mends_one_that_was_changed(arithmetic):
    bound = arithmetic.prepare(["sum", "difference"], ["a", "b"]).bind([1, 2], [10, 20])
    held = bound()
    held[0] = "mine"
    for change in (list.reverse, list.pop, list.clear, lambda results: results.append(None), len):
        change(bound())
        assert [y.tolist() for y in bound()] == [[11, 22], [-9, -18]]
    assert held[0] == "mine"


def test_a_call_sees_how_the_memory_of_its_last_feed_is_viewed_now(arithmetic):
    call = arithmetic.prepare("sum", ["a"])
    a = np.float32([1, 2, 3, 4])
    for view in (a, a[:2], a[::2], a[:2], a[:2].view(np.int32), a[2:], a):
        assert call(view).tolist() == (view.astype(np.float32) + 10).tolist()


def test_a_bound_call_leaves_a_result_that_no_longer_fits(arithmetic):
    a = [1, 2]
    bound = arithmetic.prepare("sum", ["a"]).bind(a)
    short = bound()
    a.append(3)
    frozen = bound()
    frozen.flags.writeable = False
    a[0] = 0
    assert [y.tolist() for y in (short, frozen, bound())] == [[11, 12], [11, 12, 13], [10, 12, 13]]
    with pytest.raises(TypeError, match="takes no arguments"):
        bound(a)
    with pytest.raises(treadle.Error, match="takes 1 inputs, but was given 0"):
        arithmetic.prepare("sum", ["a"]).bind()()


def test_a_bound_call_does_not_write_over_its_own_input(arithmetic):
    state = [np.float32([1, 2])]

    class Latest:
        def __array__(self, dtype=None, copy=None):
            return state[-1]

    bound = arithmetic.prepare("sum", ["a"]).bind(Latest())
    for _ in range(3):
        state.append(bound())
    assert [x.tolist() for x in state] == [[1, 2], [11, 12], [21, 22], [31, 32]]


def test_a_bound_call_in_a_cycle_is_collected(arithmetic):
    call = arithmetic.prepare("sum", ["a"])
    call.bound = call.bind([1])
    alive = weakref.ref(call)
    del call
    gc.collect()
    assert alive() is None
