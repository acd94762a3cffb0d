"""Ops that combine many elements into one: reductions, scans and products."""

import numpy as np

from .draw import FLOATS, INDICES, NUMBERS, SIGNED, Draw, Tensor, generates, op

MATRICES = ["float32", "float32", "float64", "int32", "int64"]


@generates("Sum Mean Prod Max Min All Any", weight=2)
def reduce(d: Draw, name: str) -> Tensor:
    dtype = "bool" if name in ("All", "Any") else d.pick(NUMBERS)
    shape = d.shape(0, 5, empty=name != "Mean" or dtype in FLOATS)  # TensorFlow would divide by 0
    values = d.values(shape, dtype, edges=name != "Prod" or dtype not in FLOATS)
    if name in ("Sum", "Mean", "Prod"):
        d.sums()
    if name == "Prod" and dtype in FLOATS:  # near 1, so that no order of the product overflows
        values = np.sign(values) + values / 50
    axes = d.axes(len(shape))
    listed = d.index(axes[0] if len(axes) == 1 and d.flip() else axes)
    return op(name, d.operand(values), listed, keep_dims=d.flip())


@generates("ArgMax ArgMin")
def arg_extreme(d: Draw, name: str) -> Tensor:
    shape = d.shape(1, 5, empty=False)
    x = d.tensor(shape, d.pick([*NUMBERS, "bool"]))
    return op(name, x, d.index(d.axis(len(shape))), output_type=d.pick(INDICES))


@generates("Cumsum")
def cumsum(d: Draw, name: str) -> Tensor:
    d.sums()
    shape = d.shape(1)
    x = d.tensor(shape, d.pick(NUMBERS), edges=True)
    return op(name, x, d.index(d.axis(len(shape))), exclusive=d.flip(), reverse=d.flip())


@generates("TopKV2")
def top_k(d: Draw, name: str) -> Tensor:
    shape = d.shape(1)
    x = d.tensor(shape, d.pick(NUMBERS))
    return op(
        name, x, d.index(d.between(0, shape[-1])), sorted=d.flip(), index_type=d.pick(INDICES)
    )


@generates("UnsortedSegmentSum")
def segment_sum(d: Draw, name: str) -> Tensor:
    d.sums()
    shape, segments = d.shape(), d.between(1, 6)
    ids = d.indices(shape[: d.between(0, len(shape))], -1, segments)
    return op(name, d.tensor(shape, d.pick(NUMBERS), edges=True), ids, d.index(segments))


@generates("Softmax LogSoftmax", weight=2)
def softmax(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1e-30 if name == "Softmax" else 1)
    return op(name, d.tensor(d.shape(1), d.pick(FLOATS), edges=True))


@generates("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(d: Draw, name: str) -> Tensor:
    d.sums()
    shape, dtype = [d.size(), d.between(1, 20)], d.pick(FLOATS)
    if name.startswith("Sparse"):
        labels = d.indices(shape[:1], 0, shape[1])
    else:
        labels = d.tensor([d.pick([1, shape[0]]), shape[1]], dtype)
    return op(name, d.tensor(shape, dtype), labels)


@generates("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", weight=2)
def matmul(d: Draw, name: str) -> Tensor:
    d.sums()
    dtype = d.pick(MATRICES)
    m, k, n = (d.between(1, 70) if d.flip() else d.size() for _ in range(3))
    batch = [] if name == "MatMul" else [d.size() for _ in range(d.between(0, 3))]
    flips = [d.flip(), d.flip()]
    operands = []
    for sizes, flipped in zip(([m, k], [k, n]), flips, strict=True):
        outer = d.broadcastable(batch) if "V" in name else batch
        operands.append(d.tensor(outer + (sizes[::-1] if flipped else sizes), dtype))
    return op(name, *operands, *([dtype] if name.endswith("V3") else []), *flips)


@generates("Einsum", weight=4)
def einsum(d: Draw, name: str) -> Tensor:
    d.sums()
    dtype = d.pick(MATRICES)
    sizes = {label: d.size(empty=d.flip(0.3)) for label in "abcdZ"}
    batch = d.shape(0, 2, empty=False) if d.flip(0.3) else None
    terms, operands = [], []
    for _ in range(d.pick([1, 2, 2, 2])):
        labels = d.random.choices(list(sizes), k=d.between(0, 3))
        shape = [sizes[label] for label in labels]
        if batch is not None:
            at = d.between(0, len(labels))
            labels[at:at], shape[at:at] = ["..."], d.broadcastable(batch)
        terms.append(labels)
        operands.append(d.tensor(shape, dtype))
    output = sorted({label for term in terms for label in term if label == "..." or d.flip(0.6)})
    d.random.shuffle(output)
    return op(name, operands, ",".join(map("".join, terms)) + "->" + "".join(output))


@generates("Range")
def arange(d: Draw, name: str) -> Tensor:
    d.sums()
    dtype = d.pick(SIGNED)
    unit = d.pick([0.25, 0.1, 1]) if dtype in FLOATS else 1
    start, step = d.between(-9, 9), d.pick([1, 1, 2, 3, -1, -4])
    limit = start + d.between(0, 40) * (1 if step > 0 else -1)
    return op(name, *(d.operand(value * unit, dtype) for value in (start, limit, step)))


@generates("InTopK InTopKV2")
def in_top_k(d: Draw, name: str) -> Tensor:
    rows, classes, k, index = d.size(), d.size(), d.between(0, 4), d.pick(INDICES)
    scores = d.operand(np.round(d.values([rows, classes], "float32", edges=True)))
    targets = d.indices([rows], -1, classes + 1, index)
    return op(name, scores, targets, k if name == "InTopK" else d.index(k, index))
