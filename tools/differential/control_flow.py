"""Branches, loops, calls and lists. A name ends with the version of TensorFlow that wrote so."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from .draw import COMPUTED, Draw, Tensor, generates, op
from .programs import known, pointwise

tf1 = tf.compat.v1


@contextmanager
def control_flow_version(version: int) -> Iterator[None]:
    (tf1.enable_control_flow_v2 if version == 2 else tf1.disable_control_flow_v2)()
    try:
        yield
    finally:
        tf1.enable_control_flow_v2()


def block(d: Draw, tensors: list[Tensor], depth: int) -> Tensor:
    """A tensor of the same shape as `tensors`, by way of nested branches, loops and calls."""
    if depth == 0:
        return pointwise(d, tensors)
    x, chosen, count = d.pick(tensors), d.flip(), d.between(0, 3)
    stateful = d.flip(0.3)

    def inner(*more: Tensor) -> Tensor:
        checks = [op("Assert", True, [x])] if stateful else []
        with tf.control_dependencies(checks):
            return block(d, [*more, *more, *tensors], d.pick([0, depth - 1, depth - 1]))

    match d.between(0, 2):
        case 0:
            unknown_to_plans = op("Sum", op("Abs", op("Reshape", x, [-1])), 0) >= 0
            return tf1.cond(op("Equal", unknown_to_plans, chosen), inner, inner)
        case 1:
            return tf1.while_loop(
                lambda i, _: i < count,
                lambda i, y: (i + 1, inner(y)),
                [0, x],
                shape_invariants=[tf.TensorShape([]), tf.TensorShape(None)],
            )[1]
        case _:
            return tf.function(inner, autograph=False)(x)


@generates("flow1 flow2", weight=4)
def flow(d: Draw, name: str) -> Tensor:
    d.sums()
    shape = d.shape(0, 2)
    tensors = [d.tensor(shape), d.tensor(shape)]
    with control_flow_version(int(name[-1])):
        y = block(d, tensors, d.between(1, 3))
        if d.flip(0.3):
            return tf1.cond(d.tensor([], "bool"), lambda: y, lambda: pointwise(d, tensors))
        return y


@generates("scan1 scan2", weight=2)
def scan(d: Draw, name: str) -> Tensor:
    """A recurrent layer: reads one list, writes another, and grows a tensor."""
    d.sums()
    steps, shape = d.between(1, 5), d.shape(1, 2, empty=False)
    with control_flow_version(int(name[-1])):
        size = d.index(steps, "int32")
        rows = tf.TensorArray(tf.float32, size).unstack(known(d, [steps, *shape]))

        def body(i: Tensor, state: Tensor, out: Tensor, grown: Tensor) -> Tensor:
            state = pointwise(d, [state, rows.read(i)])
            return i + 1, state, out.write(i, state), tf.concat([grown, state], 0)

        start, loose = known(d, shape), tf.TensorShape(None)
        _, state, out, grown = tf1.while_loop(
            lambda i, *_: i < size,
            body,
            [0, start, tf.TensorArray(tf.float32, size, infer_shape=False), start],
            shape_invariants=[loose] * 4,
        )
        return [state, out.stack(), out.size(), grown]


@generates("list1 list2", weight=2)
def lists(d: Draw, name: str) -> Tensor:
    """Writes in any order, with some items left unwritten."""
    size, shape, dtype = d.between(1, 5), d.shape(0, 2), d.pick(COMPUTED)
    with control_flow_version(int(name[-1])):
        array = tf.TensorArray(dtype, size, element_shape=shape, clear_after_read=False)
        for place in d.shuffled(size)[: d.between(1, size)]:
            array = array.write(d.index(place, "int32"), d.tensor(shape, dtype))
        item = array.read(d.index(d.between(0, size - 1), "int32"))
        if name == "list2":
            return [item, array.stack(), op("TensorListLength", array.flow)]
        some = array.gather(d.indices([d.size()], 0, size, "int32"))
        return [item, array.stack(), some, op("TensorArraySizeV3", array.handle, array.flow)]


@generates("ordered_array", weight=2)
def ordered_array(d: Draw, name: str) -> Tensor:
    """Writes that all take the first flow, and that only control edges put before the reads."""
    size, shape, taken = d.between(1, 4), d.shape(0, 2), d.tensor([], "bool")
    handle, first = op("TensorArrayV3", size, "float32", shape, clear_after_read=False)

    def write(place: int, depth: int) -> Tensor:
        """Returns a tensor that follows the write, and is no flow."""
        match d.between(0, 3) if depth else 0:
            case 1:
                return tf1.cond(taken, lambda: write(place, depth - 1), lambda: 0.0)
            case 2:
                return tf1.while_loop(
                    lambda i, _: i < 1, lambda i, _: (i + 1, write(place, depth - 1)), [0, 0.0]
                )[1]
            case 3:
                with tf.control_dependencies([tf.group(write(place, depth - 1))]):
                    return tf.constant(0.0)
        if d.flip():
            flow = op("TensorArrayWriteV3", handle, place, tf.fill(shape, 1.0 + place), first)
        else:
            flow = op("TensorArrayScatterV3", handle, [place], tf.ones([1, *shape]), first)
        with tf.control_dependencies([flow]):
            return tf.constant(0.0)

    with control_flow_version(1):
        writes = [write(place, d.between(0, 2)) for place in range(size)]
    with tf.control_dependencies(writes):
        item = op("TensorArrayReadV3", handle, d.between(0, size - 1), first, "float32")
        return [item, op("TensorArrayGatherV3", handle, list(range(size)), first, "float32")]


@generates("seeded_loop1 seeded_loop2")
def seeded_loop(d: Draw, name: str) -> Tensor:
    """Draws in nested loops. In TensorFlow 1 a body may also use its condition's."""
    d.sums()
    shape, version = d.shape(0, 2), int(name[-1])

    def draw(depth: int) -> Tensor:
        if depth == 0:
            return op("RandomUniform", tf.constant(shape, "int32"), "float32", d.between(1, 99))
        count, tested = d.between(0, 3), []

        def condition(i: Tensor, _: Tensor) -> Tensor:
            tested.append(draw(d.between(0, depth - 1)))
            return (i < count) & tf.reduce_all(tested[0] >= 0)

        def body(i: Tensor, total: Tensor) -> Tensor:
            shared = version == 1 and d.flip()
            return i + 1, total / 2 + (tested[0] if shared else draw(d.between(0, depth - 1)))

        return tf1.while_loop(condition, body, [0, tf.zeros(shape)], parallel_iterations=1)[1]

    with control_flow_version(version):
        return draw(d.between(1, 3))


@generates("loop_gradient")
def loop_gradient(d: Draw, name: str) -> Tensor:
    """It pushes what each pass computes onto lists, pops them, and adds lists."""
    d.sums()
    steps, shape = d.between(1, 4), d.several(d.between(0, 2), 1, 4)
    rows, start = known(d, [steps, *shape]), known(d, shape)
    with control_flow_version(2):
        states = tf.scan(lambda state, row: tf.tanh(state * row + row), rows, start)
        return tf.gradients(states, [rows, start], known(d, [steps, *shape]))


@generates("TensorArrayScatterV3")
def growing_array(d: Draw, name: str) -> Tensor:
    size, shape, dtype = d.between(1, 5), d.shape(0, 2), d.pick(COMPUTED)
    handle, flow = op("TensorArrayV3", d.index(d.between(0, 2), "int32"), dtype, dynamic_size=True)
    places = d.index(d.shuffled(size), "int32")
    flow = op(name, handle, places, d.tensor([size, *shape], dtype), flow)
    flow = op("TensorArrayWriteV3", handle, d.index(size, "int32"), d.tensor(shape, dtype), flow)
    items = op("TensorArrayGatherV3", handle, d.index(d.shuffled(size + 1), "int32"), flow, dtype)
    return [items, op("TensorArraySizeV3", handle, flow)]


@generates("TensorArraySplitV3 TensorArrayConcatV3")
def uneven_array(d: Draw, _: str) -> Tensor:
    lengths, row, dtype = d.several(d.between(0, 4), 0, 3), d.shape(0, 2), d.pick(COMPUTED)
    grows = d.flip()
    size = d.index(0 if grows else len(lengths), "int32")
    handle, flow = op("TensorArrayV3", size, dtype, dynamic_size=grows)
    whole = d.tensor([sum(lengths), *row], dtype)
    flow = op("TensorArraySplitV3", handle, whole, d.index(lengths, "int64"), flow)
    results = op("TensorArrayConcatV3", handle, flow, dtype, None if lengths and d.flip() else row)
    with tf.control_dependencies(results):
        closed = op("TensorArrayCloseV3", handle)
    with tf.control_dependencies([closed]):
        return [op("Identity", result) for result in results]


@generates("Switch")
def switch(d: Draw, name: str) -> Tensor:
    d.sums()
    sides = op(name, d.tensor(d.shape()), d.tensor([], "bool"))
    return op("Merge", [pointwise(d, [sides[side]]) for side in d.shuffled(2)])


@generates("variables1 variables2", weight=3)
def loop_variables(d: Draw, name: str) -> Tensor:
    """Variables that swap, stay, share a value, are replaced, or depend on the counter."""
    d.sums()
    count, steps, shape = d.between(2, 4), d.between(0, 4), d.shape(0, 2)
    outer, rows = known(d, shape), known(d, [4, *shape])

    def update(i: Tensor, variables: list[Tensor]) -> Tensor:
        match d.between(0, 6):
            case 0 | 1:
                return d.pick([*variables, outer])
            case 2:
                return d.pick([rows[i], op("GatherV2", rows, 3 - i, 0)])
            case 3:
                return op("Sum", rows[: i + 1], 0)
            case 4:
                odd = op("Equal", i % 2, 1)
                return tf1.cond(odd, lambda: d.pick(variables), lambda: pointwise(d, variables))
            case _:
                return pointwise(d, [*variables, outer])

    with control_flow_version(int(name[-1])):
        limit = d.index(steps, "int32")
        results = tf1.while_loop(
            lambda i, *_: i < limit,
            lambda i, *variables: [i + 1, *(update(i, list(variables)) for _ in variables)],
            [0, *(outer if d.flip(0.3) else known(d, shape) for _ in range(count))],
            shape_invariants=[tf.TensorShape([]), *[tf.TensorShape(None)] * count],
        )
    return d.random.sample(results, d.between(1, count))
