"""Ops that work element by element."""

import numpy as np
import tensorflow as tf

from .draw import COMPUTED, FLOATS, NUMBERS, SIGNED, STORED, Draw, Shape, Tensor, generates, op


def operand_shapes(d: Draw, count: int) -> list[Shape]:
    shape = d.shape(0, 5)
    return [d.broadcastable(shape) for _ in range(count)]


def any_magnitude(d: Draw) -> Tensor:
    shape, dtype, decades = d.shape(), d.pick(FLOATS), d.pick([0, 2, 8, 30])
    scales = 10 ** d.arrays.uniform(-decades, decades, shape)
    return d.operand(d.values(shape, dtype, edges=True) * scales, dtype)


@generates("Abs Neg Sign Square Relu Relu6")
def exact_unary(d: Draw, name: str) -> Tensor:
    return op(name, d.tensor(d.shape(), d.pick(SIGNED), edges=True))


@generates("Floor Ceil Round Rint IsNan IsInf IsFinite")
def exact_float_unary(d: Draw, name: str) -> Tensor:
    return op(name, d.tensor(d.shape(), d.pick(FLOATS), edges=True))


@generates("Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Atan Erf Erfc Tanh Softsign")
def rounded_unary(d: Draw, name: str) -> Tensor:
    d.rounds()
    return op(name, any_magnitude(d))


@generates("Sin Cos Elu Selu Sigmoid Softplus")
def cancelling_unary(d: Draw, name: str) -> Tensor:
    d.rounds(floor=0.05)  # near zero, TensorFlow's own error is absolute
    return op(name, any_magnitude(d))


@generates("Tan Asin Acos Sinh Cosh Asinh Acosh Atanh Inv BesselI0e BesselI1e")
@generates("Lgamma Digamma Ndtri Erfinv")
def special_unary(d: Draw, name: str) -> Tensor:
    d.rounds(floor=0.5)
    shape, dtype = d.shape(), d.pick(FLOATS)
    if name in ("Digamma", "Ndtri", "Erfinv"):  # near their poles, TensorFlow's lose digits
        return op(name, d.operand(d.arrays.uniform(0.01, 0.99, shape), dtype))
    return op(name, d.tensor(shape, dtype, edges=True))


@generates("MulNoNan Xdivy Xlogy Xlog1py Mod TruncateMod TruncateDiv")
def guarded_binary(d: Draw, name: str) -> Tensor:
    d.rounds()
    dtype = d.pick(FLOATS)
    return op(name, *(d.tensor(shape, dtype, edges=True) for shape in operand_shapes(d, 2)))


@generates("ApproximateEqual")
def approximate(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(FLOATS)
    return op(name, *(d.tensor(shape, dtype, edges=True) for _ in "xy"), d.pick([1e-5, 1.0]))


@generates("Empty")
def empty(d: Draw, name: str) -> Tensor:
    return op(name, d.index(d.shape(), "int32"), d.pick(COMPUTED), init=True)


@generates("LeakyRelu LeakyReluGrad")
def leaky(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(FLOATS)
    inputs = [d.tensor(shape, dtype, edges=True) for _ in range(1 + name.endswith("Grad"))]
    return op(name, *inputs, alpha=d.pick([0.2, 0.01, 1.5, -0.5]))


@generates("ReluGrad Relu6Grad EluGrad SigmoidGrad TanhGrad SqrtGrad RsqrtGrad")
@generates("SeluGrad SoftplusGrad SoftsignGrad ReciprocalGrad")
def gradient(d: Draw, name: str) -> Tensor:
    d.rounds(floor=0.1)
    shape, dtype = d.shape(), d.pick(FLOATS)
    return op(name, d.tensor(shape, dtype, edges=True), d.tensor(shape, dtype, edges=True))


@generates("Cast", weight=3)
def cast(d: Draw, name: str) -> Tensor:
    source, target = d.pick(STORED), d.pick([*STORED, "bfloat16"])
    # C++ leaves a float outside an integer type's range undefined, and so does TensorFlow.
    bounded = source.startswith("float") and "int" in target
    values = d.values(d.shape(), source, edges=not bounded)
    x = d.operand(np.abs(values) if bounded and target == "uint8" else values)
    if source.startswith("float") and d.flip(0.2):
        x = op(name, x, tf.bfloat16)
    return op(name, x, target, Truncate=d.flip(0.2))


@generates("Add AddV2 Sub Mul Maximum Minimum Less LessEqual Greater GreaterEqual Equal NotEqual")
def exact_binary(d: Draw, name: str) -> Tensor:
    dtype = d.pick(COMPUTED if name in ("Equal", "NotEqual") else NUMBERS)
    return op(name, *(d.tensor(shape, dtype, edges=True) for shape in operand_shapes(d, 2)))


@generates("Div RealDiv DivNoNan FloorDiv FloorMod SquaredDifference Atan2")
def rounded_binary(d: Draw, name: str) -> Tensor:
    d.rounds()
    dtype = d.pick(FLOATS)
    return op(name, *(d.tensor(shape, dtype, edges=True) for shape in operand_shapes(d, 2)))


@generates("Div FloorDiv FloorMod Mod TruncateDiv")
def integer_division(d: Draw, name: str) -> Tensor:
    dtype = d.pick(["int32", "int64", *([] if name == "Mod" else ["uint8"])])
    left, right = operand_shapes(d, 2)
    divisors = d.values(right, dtype)
    divisors = np.where((divisors == 0) | (divisors.astype("int64") == -1), 3, divisors)
    return op(name, d.tensor(left, dtype, edges=True), d.operand(divisors, dtype))


@generates("Pow", weight=2)
def power(d: Draw, name: str) -> Tensor:
    d.rounds()
    dtype = d.pick(SIGNED)
    left, right = operand_shapes(d, 2)
    exponents = d.values(right, dtype, edges=dtype in FLOATS)
    if dtype not in FLOATS:
        exponents = np.abs(exponents)
    elif d.flip():
        exponents = np.round(exponents * 2) / 2
    return op(name, d.tensor(left, dtype, edges=True), d.operand(exponents, dtype))


@generates("LogicalAnd LogicalOr LogicalNot")
def logical(d: Draw, name: str) -> Tensor:
    shapes = operand_shapes(d, 1 if name == "LogicalNot" else 2)
    return op(name, *(d.tensor(shape, "bool") for shape in shapes))


@generates("AddN")
def add_n(d: Draw, name: str) -> Tensor:
    d.sums()
    shape, dtype = d.shape(), d.pick(SIGNED)
    return op(name, [d.tensor(shape, dtype, edges=True) for _ in range(d.between(1, 11))])


@generates("BiasAdd BiasAddGrad")
def bias(d: Draw, name: str) -> Tensor:
    shape, dtype, layout = d.shape(2, 5), d.pick(SIGNED), d.pick(["NHWC", "NCHW"])
    layout = layout if len(shape) > 2 else "NHWC"
    inputs = [d.tensor(shape, dtype)]
    if name == "BiasAdd":
        inputs.append(d.tensor([shape[1 if layout == "NCHW" else -1]], dtype, edges=True))
    else:
        d.sums()
    return op(name, *inputs, data_format=layout)


@generates("ClipByValue")
def clip(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(NUMBERS)
    bounds = [d.tensor(d.pick([shape, []]), dtype) for _ in range(2)]
    return op(name, d.tensor(shape, dtype, edges=True), *bounds)


@generates("Select SelectV2")
def select(d: Draw, name: str) -> Tensor:
    shapes, dtype = operand_shapes(d, 3), d.pick(STORED)
    if name == "Select":
        shapes = [d.pick([shapes[0], shapes[0][:1], []]), shapes[0], shapes[0]]
    branches = [d.tensor(shape, dtype, edges=True) for shape in shapes[1:]]
    return op(name, d.tensor(shapes[0], "bool"), *branches)


@generates("FakeQuantWithMinMaxVars")
def fake_quant(d: Draw, name: str) -> Tensor:
    d.rounds(floor=0.1)
    low = d.random.uniform(-3, 1)
    limits = [d.operand(limit, "float32") for limit in (low, low + d.random.uniform(0.1, 5))]
    x = d.tensor(d.shape())
    return op(name, x, *limits, num_bits=d.between(2, 10), narrow_range=d.flip())


@generates("Dequantize", weight=2)
def dequantize(d: Draw, name: str) -> Tensor:
    d.sums()
    shape, mode = d.shape(empty=False), d.pick(["MIN_COMBINED", "MIN_FIRST", "SCALED"])
    dtype = d.pick([tf.quint8, tf.qint8, tf.quint16, tf.qint16, tf.qint32])
    axis = d.between(-1, len(shape) - 1) if mode != "MIN_FIRST" else -1
    ranges = shape[axis : axis + 1] if axis >= 0 else []
    limits = np.iinfo(dtype.name.removeprefix("q"))
    stored = np.asarray(d.arrays.integers(limits.min, limits.max + 1, shape), limits.dtype)
    x = tf.constant(stored, dtype)
    low = d.operand(d.arrays.uniform(-4, 0, ranges), "float32")
    high = d.operand(d.arrays.uniform(0.5, 4, ranges), "float32")
    return op(name, x, low, high, mode=mode, narrow_range=d.flip(), axis=axis)


@generates("RandomUniform RandomStandardNormal")
def seeded_random(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1)
    seeds = {"seed": d.between(1, 2**40), "seed2": d.between(0, 99)}
    return op(name, d.index(d.shape()), d.pick(FLOATS), **seeds)


@generates("StatelessRandomUniformV2 StatelessRandomNormalV2")
def stateless_random(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1)
    key, counter = op("StatelessRandomGetKeyCounter", d.index(d.several(2, -(2**30), 2**30)))
    return op(name, d.index(d.shape()), key, counter, d.pick([1, 3]), d.pick(FLOATS))


@generates("NextAfter")
def next_after(d: Draw, name: str) -> Tensor:
    shape, dtype = d.shape(), d.pick(FLOATS)
    return op(name, *(d.tensor(d.broadcastable(shape), dtype, edges=True) for _ in "xy"))
