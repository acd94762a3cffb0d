"""Arithmetic in 16-bit floats, wide unsigned integers, and bits."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from .draw import INDICES, STORED, Draw, Shape, Tensor, generates, op
from .elementwise import operand_shapes

UNSIGNED = ["uint32", "uint64"]


@generates("float16 bfloat16", weight=4)
def halves(d: Draw, dtype: str) -> Tensor:
    """TensorFlow rounds within some ops too, so results may be a few last bits apart."""
    d.tolerance, d.floor = (4e-3 if dtype == "float16" else 3e-2), None

    def half(shape: Shape) -> Tensor:
        return op("Cast", d.tensor(shape), dtype)

    x, window = half([2, 5, 4, 3]), [1, 2, 2, 1]
    vectors = [d.operand(d.arrays.uniform(0.5, 2, 3), "float32") for _ in range(4)]
    layers: list[Callable[[], Tensor]] = [
        lambda: op(d.pick(["Relu", "Tanh", "Sigmoid", "Exp", "Softmax", "Square", "Elu"]), x),
        lambda: op(d.pick(["AddV2", "Sub", "Mul", "Maximum", "Less"]), x, half([4, 3])),
        lambda: op(d.pick(["Sum", "Mean", "Max", "ArgMax"]), x, d.between(0, 3)),
        lambda: op(d.pick(["MaxPool", "AvgPool"]), x, window, window, "SAME"),
        lambda: op("BiasAdd", x, half([3])),
        lambda: op("BatchMatMulV2", x, half([3, 2])),
        lambda: op("Conv2D", x, half([2, 2, 3, 4]), [1, 1, 1, 1], "SAME"),
        lambda: op("DepthwiseConv2dNative", x, half([2, 2, 3, 1]), [1, 1, 1, 1], "SAME"),
        lambda: op("FusedBatchNormV3", x, *vectors, is_training=d.flip())[0],
    ]
    y = d.pick(layers)()
    return op("Cast", y, tf.float32) if y.dtype == tf.bfloat16 else y


@generates("unsigned", weight=2)
def unsigned(d: Draw, _: str) -> Tensor:
    dtype = d.pick(UNSIGNED)
    x = d.tensor(d.shape(1, 3), dtype, edges=True)
    integers = d.tensor(d.shape(), d.pick([*INDICES, "int8", "bool"]), edges=True)
    reals = d.operand(np.abs(d.values([9], "float64")) * 10 ** d.between(0, 8))
    casts = [op("Cast", x, d.pick(STORED)), op("Cast", integers, dtype), op("Cast", reals, dtype)]
    return [*casts, op("ConcatV2", [x, x], 0), op("AddV2", x, x)]


@generates("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Invert")
def bitwise(d: Draw, name: str) -> Tensor:
    dtype, shapes = (
        d.pick([*INDICES, *UNSIGNED, "uint8"]),
        operand_shapes(d, 1 + (name != "Invert")),
    )
    return op(name, *(d.tensor(shape, dtype, edges=True) for shape in shapes))


@generates("Bitcast", weight=2)
def bitcast(d: Draw, name: str) -> Tensor:
    types = [*INDICES, *UNSIGNED, "uint8", "int16", "float16", "float32", "float64"]
    source, target = np.dtype(d.pick(types)), np.dtype(d.pick(types))
    joined = [target.itemsize // source.itemsize] if target.itemsize > source.itemsize else []
    return op(name, d.tensor([*d.shape(0, 3), *joined], source.name, edges=True), target)
