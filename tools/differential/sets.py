"""Partitions, sets, bins, scatters and diagonals."""

import math

import numpy as np

from .draw import COMPUTED, FLOATS, INDICES, SIGNED, Draw, Shape, Tensor, generates, op


def repeating(d: Draw, shape: Shape, dtype: str) -> Tensor:
    return d.operand(np.round(d.values(shape, dtype, edges=True)))


@generates("DynamicPartition ParallelDynamicStitch")
def partition(d: Draw, name: str) -> Tensor:
    leading, count = d.shape(0, 2), d.between(1, 4)
    data = d.tensor([*leading, *d.shape(0, 2)], d.pick(COMPUTED))
    ids = d.indices(leading, 0, count, "int32")
    parts = op("DynamicPartition", data, ids, count)
    if name == "DynamicPartition":
        return parts
    places = d.index(np.reshape(d.shuffled(math.prod(leading)), leading), "int32")
    return op(name, op("DynamicPartition", places, ids, count), parts)


@generates("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2")
def unique(d: Draw, name: str) -> Tensor:
    shape = d.shape(1, 3 if name.endswith("V2") else 1, empty=not name.endswith("V2"))
    inputs = [repeating(d, shape, d.pick(SIGNED))]
    if name.endswith("V2"):
        inputs.append(d.index([] if len(shape) == 1 and d.flip() else [d.axis(len(shape))]))
    return op(name, *inputs, out_idx=d.pick(INDICES))


@generates("ListDiff")
def difference(d: Draw, name: str) -> Tensor:
    dtype = d.pick(SIGNED)
    return op(name, *(repeating(d, d.shape(1, 1), dtype) for _ in "xy"), d.pick(INDICES))


@generates("Bincount DenseBincount", weight=2)
def count(d: Draw, name: str) -> Tensor:
    d.sums()
    dense = name == "DenseBincount"
    shape, index = d.shape(1, 2 if dense else 3), d.pick(INDICES) if dense else "int32"
    weights = d.tensor(shape if d.flip() else [0], d.pick(SIGNED))
    more = {"binary_output": d.flip(0.3)} if dense else {}
    return op(
        name, d.indices(shape, 0, 9, index), d.index(d.between(0, 12), index), weights, **more
    )


@generates("Bucketize")
def bucketize(d: Draw, name: str) -> Tensor:
    boundaries = sorted(value / 2 for value in d.several(d.between(0, 6), -6, 6))
    return op(name, d.tensor(d.shape(), d.pick(SIGNED), edges=True), boundaries)


@generates("LowerBound UpperBound")
def search(d: Draw, name: str) -> Tensor:
    rows, dtype = d.between(1, 3), d.pick(SIGNED)
    ordered = d.operand(np.sort(np.round(d.values([rows, d.size()], dtype))))
    return op(name, ordered, repeating(d, [rows, d.size()], dtype), d.pick(INDICES))


@generates("SparseToDense")
def densify(d: Draw, name: str) -> Tensor:
    shape, dtype, index = d.shape(1, 3, empty=False), d.pick(COMPUTED), d.pick(INDICES)
    places, ordered = np.argwhere(d.values(shape, "bool")), d.flip()
    if not ordered and len(places) > 0:
        places = d.arrays.choice(places, len(places))
    indices = d.index(places[:, 0] if len(shape) == 1 and d.flip() else places, index)
    values = d.tensor([len(places)] if d.flip(0.7) else [], dtype)
    return op(name, indices, d.index(shape, index), values, d.tensor([], dtype), ordered)


@generates(
    "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax"
)
def scatter(d: Draw, name: str) -> Tensor:
    shape, leading, dtype = d.shape(1, 3, empty=False), d.shape(1, 2), d.pick(SIGNED)
    depth = d.between(1, len(shape))
    indices = d.index(d.arrays.integers(0, shape[:depth], [*leading, depth]))
    return op(name, d.tensor(shape, dtype), indices, d.tensor([*leading, *shape[depth:]], dtype))


@generates("MatrixDiag MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
@generates("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def diagonals(d: Draw, name: str) -> Tensor:
    batch, (rows, columns), dtype = d.shape(0, 2), d.several(2, 1, 6), d.pick([*FLOATS, "int32"])
    ranged = name.endswith(("V2", "V3"))
    low, high = sorted(d.several(2, 1 - rows, columns - 1)) if ranged else (0, 0)
    k = [d.index(low if low == high and d.flip() else [low, high], "int32")] if ranged else []
    length = min(rows + min(high, 0), columns - max(low, 0))
    packed = [*batch, *([high - low + 1] if high > low else []), length]
    aligns = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]
    more = {"align": d.pick(aligns)} if name.endswith("V3") else {}
    matrices = [*batch, rows, columns]
    if "Set" in name:
        return op(name, d.tensor(matrices, dtype), d.tensor(packed, dtype), *k, **more)
    padding = [d.tensor([], dtype)] if ranged else []
    if "Part" in name:
        return op(name, d.tensor(matrices, dtype), *k, *padding, **more)
    sizes = [d.index(d.pick([size, -1]), "int32") for size in (rows, columns) if ranged]
    return op(name, d.tensor(packed, dtype), *k, *sizes, *padding, **more)
