"""Ops that make, view and rearrange tensors. All must agree exactly."""

import math

import numpy as np
import tensorflow as tf

from .draw import COMPUTED, INDICES, NUMBERS, STORED, Draw, Shape, Tensor, generates, op


def resized(shape: Shape, axis: int, size: int) -> Shape:
    result = list(shape)
    result[axis] = size
    return result


@generates("Identity StopGradient PreventGradient Snapshot Rank ZerosLike OnesLike")
def plain(d: Draw, name: str) -> Tensor:
    return op(name, d.any_tensor(d.shape()))


@generates("Shape Size ShapeN IdentityN")
def sizes_and_lists(d: Draw, name: str) -> Tensor:
    dtype = d.pick(STORED)
    tensors = [d.tensor(d.shape(), dtype) for _ in range(d.between(1, 3) if "N" in name else 1)]
    attributes = {} if name == "IdentityN" else {"out_type": d.pick(INDICES)}
    return op(name, tensors if "N" in name else tensors[0], **attributes)


@generates("PlaceholderV2 PlaceholderWithDefault EnsureShape")
def declared_shapes(d: Draw, name: str) -> Tensor:
    values = d.values(d.shape(), d.pick(STORED))
    declared = [None if d.flip() else size for size in values.shape]
    fed = name == "PlaceholderV2"
    source = ("Placeholder", values.dtype) if fed else (name, d.operand(values))
    y = op(*source, declared, name=name)
    if fed or d.flip(0.3):
        d.feeds[y.name] = d.values(list(values.shape), values.dtype.name)
    return op("Identity", y)


@generates("Assert")
def checks(d: Draw, name: str) -> Tensor:
    x = op("CheckNumerics", d.tensor(d.shape()), "a message")
    with tf.control_dependencies([op(name, d.operand(True), [tf.constant("text"), x])]):
        done = op("NoOp")
    with tf.control_dependencies([done]):
        return op("Identity", x)


@generates("Reshape")
def reshape(d: Draw, name: str) -> Tensor:
    shape = d.shape()
    target = [shape[axis] for axis in d.shuffled(len(shape))] + [1] * d.between(0, 1)
    merged = d.between(0, len(target))
    target[:merged] = [math.prod(target[:merged])] if merged else []
    if target and 0 not in target and d.flip():
        target[d.axis(len(target))] = -1
    return op(name, d.any_tensor(shape), d.index(target))


@generates("Squeeze")
def squeeze(d: Draw, name: str) -> Tensor:
    shape = d.shape(0, 5)
    return op(name, d.any_tensor(shape), [axis for axis in d.axes(len(shape)) if shape[axis] == 1])


@generates("ExpandDims")
def expand_dims(d: Draw, name: str) -> Tensor:
    shape = d.shape()
    axis = d.axis(len(shape) + 1)
    return op(name, d.any_tensor(shape), d.index([axis] if d.flip(0.2) else axis))


@generates("Fill")
def fill(d: Draw, name: str) -> Tensor:
    return op(name, d.index(d.shape()), d.any_tensor([]))


@generates("OneHot")
def one_hot(d: Draw, name: str) -> Tensor:
    shape, depth, dtype = d.shape(0, 3), d.size(), d.pick(STORED)
    index_type = d.pick([*INDICES, "uint8"])
    indices = d.indices(shape, 0 if index_type == "uint8" else -2, depth + 2, index_type)
    on, off = d.tensor([], dtype), d.tensor([], dtype)
    return op(name, indices, d.index(depth, "int32"), on, off, axis=d.between(-1, len(shape)))


@generates("BroadcastTo")
def broadcast_to(d: Draw, name: str) -> Tensor:
    shape = d.shape(0, 5)
    return op(name, d.any_tensor(d.broadcastable(shape)), d.index(shape))


@generates("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(0, 5), d.pick(INDICES)
    return op(name, *(d.index(d.broadcastable(shape), dtype) for _ in range(2)))


@generates("Transpose", weight=2)
def transpose(d: Draw, name: str) -> Tensor:
    shape = d.shape(0, 6)
    return op(name, d.any_tensor(shape), d.index(d.shuffled(len(shape))))


@generates("InvertPermutation")
def invert_permutation(d: Draw, name: str) -> Tensor:
    return op(name, d.index(d.shuffled(d.size())))


@generates("ConcatV2 ConcatV2 Concat ConcatOffset")
def concat(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(1), d.pick(STORED)
    axis = d.axis(len(shape))
    shapes = [resized(shape, axis, d.size()) for _ in range(d.between(2, 4))]
    if name == "ConcatOffset":
        return op(name, d.index(axis, "int32"), [d.index(part, "int32") for part in shapes])
    parts = [d.tensor(part, dtype) for part in shapes]
    if name == "Concat":
        return op(name, d.index(axis % len(shape), "int32"), parts)
    return op(name, parts, d.index(axis))


@generates("Pack")
def pack(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(STORED)
    parts = [d.tensor(shape, dtype) for _ in range(d.between(1, 4))]
    return op(name, parts, axis=d.axis(len(shape) + 1))


@generates("Unpack Split SplitV")
def split(d: Draw, name: str) -> Tensor:
    shape, count = d.shape(1), d.between(1, 4)
    axis = d.axis(len(shape))
    if name == "Unpack":
        return op(name, d.any_tensor(resized(shape, axis, count)), count, axis=axis)
    if name == "Split":
        x = d.any_tensor(resized(shape, axis, count * d.size()))
        return op(name, d.index(axis, "int32"), x, count)
    sizes = d.several(count, 0, 4)
    x = d.any_tensor(resized(shape, axis, sum(sizes)))
    if count > 1 and d.flip():
        sizes[d.axis(count)] = -1
    return op(name, x, d.index(sizes), d.index(axis, "int32"), count)


@generates("Slice")
def plain_slice(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(INDICES)
    begin = [d.between(0, size // 2) for size in shape]
    sizes = [d.between(-1, size - first) for size, first in zip(shape, begin, strict=True)]
    return op(name, d.any_tensor(shape), d.index(begin, dtype), d.index(sizes, dtype))


@generates("TensorStridedSliceUpdate StridedSlice StridedSlice StridedSliceGrad", weight=2)
def strided_slice(d: Draw, name: str) -> Tensor:
    shape, index_type, dtype = d.shape(1), d.pick(INDICES), d.pick(NUMBERS)
    kinds = [d.pick(["range", "range", "shrink_axis"]) if size else "range" for size in shape]
    entries = list(zip(kinds, shape, strict=True))
    first = d.between(0, len(shape))
    if d.flip(0.3):
        entries[first : d.between(first, len(shape))] = [("ellipsis", 0)]
    elif d.flip(0.3):
        del entries[max(first, 1) :]
    if d.flip(0.3):
        entries.insert(d.between(0, len(entries)), ("new_axis", 0))
    masks = {f"{kind}_mask": 0 for kind in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
    rows = []
    for bit, (kind, size) in enumerate(entries):
        if kind == "range":
            rows.append([*d.several(2, -size - 2, size + 2), d.pick([1, 1, 1, 2, 3, -1, -2])])
            masks["begin_mask"] |= d.flip() << bit
            masks["end_mask"] |= d.flip() << bit
        else:
            index = d.axis(size) if size else 0
            rows.append([index, index + 1, 1])
            masks[f"{kind}_mask"] |= 1 << bit
    spec = [d.index(column, index_type) for column in zip(*rows, strict=True)]
    x = d.tensor(shape, dtype)
    y = op("StridedSlice", x, *spec, **masks)
    if name == "TensorStridedSliceUpdate":
        return op(name, x, *spec, op("ZerosLike", y) if d.flip() else d.tensor([], dtype), **masks)
    return y if name == "StridedSlice" else op(name, d.index(shape, index_type), *spec, y, **masks)


@generates("Tile")
def tile(d: Draw, name: str) -> Tensor:
    shape = d.shape()
    return op(name, d.any_tensor(shape), d.index([d.pick([0, 1, 1, 1, 2, 2, 3]) for _ in shape]))


@generates("Pad PadV2 MirrorPad")
def pad(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(empty=name != "MirrorPad"), d.pick(COMPUTED)
    mode = d.pick(["REFLECT", "SYMMETRIC"])
    most = [min(size - (mode == "REFLECT"), 4) if name == "MirrorPad" else 3 for size in shape]
    pads = np.reshape([d.several(2, 0, limit * d.flip(0.7)) for limit in most], (-1, 2))
    last = [d.tensor([], dtype)] if name == "PadV2" else [mode] if name == "MirrorPad" else []
    return op(name, d.tensor(shape, dtype), d.index(pads), *last)


@generates("ReverseV2")
def reverse(d: Draw, name: str) -> Tensor:
    shape = d.shape(0, 5)
    return op(name, d.any_tensor(shape), d.index(d.axes(len(shape))))


@generates("ReverseSequence")
def reverse_sequence(d: Draw, name: str) -> Tensor:
    shape = d.shape(2)
    batch, sequence = d.shuffled(len(shape))[:2]
    lengths = d.indices([shape[batch]], 0, shape[sequence] + 1)
    return op(name, d.any_tensor(shape), lengths, seq_dim=sequence, batch_dim=batch)


@generates("Gather GatherV2 GatherV2")
def gather(d: Draw, name: str) -> Tensor:
    shape = d.shape(1, empty=False)
    axis = 0 if name == "Gather" else d.between(0, len(shape) - 1)
    batch = d.between(0, axis)
    inputs = [d.any_tensor(shape), d.indices(shape[:batch] + d.shape(0, 2), 0, shape[axis])]
    if name == "Gather":
        return op(name, *inputs)
    return op(name, *inputs, d.index(d.spelled(axis, len(shape))), batch_dims=batch)


@generates("GatherNd ScatterNd")
def gather_nd(d: Draw, name: str) -> Tensor:
    shape, index_type = d.shape(1, empty=False), d.pick(INDICES)
    depth, outer = d.between(name == "ScatterNd", len(shape)), d.shape(name == "ScatterNd", 2)
    places = (d.arrays.random([*outer, depth]) * shape[:depth]).astype(index_type)
    indices = d.index(places, index_type)
    if name == "GatherNd":
        return op(name, d.any_tensor(shape), indices)
    d.sums()
    updates = d.tensor(outer + shape[depth:], d.pick(COMPUTED))
    return op(name, indices, updates, d.index(shape, index_type))


@generates("DynamicStitch")
def dynamic_stitch(d: Draw, name: str) -> Tensor:
    inner, dtype, rows = d.shape(0, 2), d.pick(COMPUTED), d.between(1, 6)
    outers = [d.shape(0, 2) for _ in range(d.between(0, 2))]
    # The first part names every row, because TensorFlow leaves the others uninitialised.
    indices = [d.index(d.shuffled(rows), "int32")]
    indices += [d.indices(outer, 0, rows, "int32") for outer in outers]
    return op(name, indices, [d.tensor(outer + inner, dtype) for outer in [[rows], *outers]])


@generates("Where")
def where(d: Draw, name: str) -> Tensor:
    return op(name, d.tensor(d.shape(1, 5), d.pick(COMPUTED), edges=True))


@generates("MatrixBandPart")
def band_part(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(2), d.pick(INDICES)
    bands = [d.index(d.between(-2, size), dtype) for size in shape[-2:]]
    return op(name, d.any_tensor(shape), *bands)


@generates("SpaceToBatchND BatchToSpaceND")
def space_and_batch(d: Draw, name: str) -> Tensor:
    block = d.several(d.between(1, 3), 1, 3)
    counts = d.several(len(block), 1, 4)
    padded = [size * count for size, count in zip(block, counts, strict=True)]
    margins = [d.several(2, 0, min(size // 2, 2)) for size in padded]
    if name == "SpaceToBatchND":
        outer = [d.size(), *(size - sum(m) for size, m in zip(padded, margins, strict=True))]
    else:
        outer = [d.size() * math.prod(block), *counts]
    x = d.tensor(outer + d.shape(0, 1), d.pick(NUMBERS))
    return op(name, x, d.operand(block, d.pick(INDICES), shaped=True), d.index(margins))


@generates("SpaceToDepth DepthToSpace")
def space_and_depth(d: Draw, name: str) -> Tensor:
    block = d.between(2, 3)
    scales = [1, block, block, 1] if name == "SpaceToDepth" else [1, 1, 1, block * block]
    return op(name, d.any_tensor([d.size() * scale for scale in scales]), block)


@generates("Roll")
def roll(d: Draw, name: str) -> Tensor:
    shape, count = d.shape(1, 4), d.between(1, 3)
    axes = [d.axis(len(shape)) for _ in range(count)]
    return op(name, d.any_tensor(shape), d.index(d.several(count, -9, 9)), d.index(axes))


@generates("UnravelIndex")
def unravel(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(1, 3, empty=False), d.pick(INDICES)
    indices = d.indices(d.shape(0, 1, empty=False), 0, int(np.prod(shape)), dtype)
    return op(name, indices, d.index(shape, dtype))


@generates("TensorListConcat TensorListConcatV2 TensorListGather")
def list_parts(d: Draw, name: str) -> Tensor:
    lengths, row, dtype = d.several(d.between(1, 4), 0, 3), d.shape(0, 2), d.pick(NUMBERS)
    whole, unknown = d.tensor([sum(lengths), *row], dtype), d.index([-1, *row], "int32")
    parts = op("TensorListSplit", whole, unknown, d.index(lengths, "int64"))
    if name == "TensorListConcat":
        return op(name, parts, dtype, element_shape=[None, *row])
    if name == "TensorListConcatV2":
        return op(name, parts, unknown, d.index([], "int64"), dtype)
    places = d.index(d.shuffled(len(lengths)), "int32")
    items = d.tensor([len(lengths), 2, *row], dtype)
    filled = op("TensorListScatterIntoExistingList", parts, items, places)
    return op(name, filled, d.indices([3], 0, len(lengths), "int32"), unknown, dtype)
