"""Integers, choices and shuffles from seeds, with TensorFlow's very values."""

import tensorflow as tf

from .draw import FLOATS, INDICES, Draw, Tensor, generates, op


def seeded(
    d: Draw, name: str, inputs: list[Tensor], *after: Tensor, **attributes: object
) -> Tensor:
    """`after` are the inputs that follow a stateless op's seed or key."""
    if not name.startswith("Stateless"):
        seeds = {"seed": d.between(1, 2**31 - 1), "seed2": d.between(0, 99)}
        return op(name, *inputs, *after, **seeds, **attributes)
    seed = d.index(d.several(2, -(2**30), 2**30))
    if not name.endswith(("V2", "Shuffle")):
        return op(name, *inputs, seed, *after, **attributes)
    if d.flip():
        key = [*op("StatelessRandomGetKeyCounter", seed), op("StatelessRandomGetAlg")]
    else:
        key = op("StatelessRandomGetKeyCounterAlg", seed)
    return op(name, *inputs, *key, *after, **attributes)


@generates("TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2")
@generates("StatelessRandomUniform StatelessRandomNormal")
def floats(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1)
    dtype = d.pick([*FLOATS, "float16"])
    return seeded(d, name, [d.index(d.shape())], dtype=dtype)


@generates("RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2")
def integers(d: Draw, name: str) -> Tensor:
    dtype, least = d.pick(INDICES), d.pick([0, -5, -(2**31)])
    limit = d.pick([1, 7, 2**31 - 1, 2**60 if dtype == "int64" else 100])
    return seeded(d, name, [d.index(d.shape())], d.operand(least, dtype), d.operand(limit, dtype))


@generates("StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2")
def bits(d: Draw, name: str) -> Tensor:
    return seeded(d, name, [d.index(d.shape())], dtype=d.pick([*INDICES, "uint32", "uint64"]))


@generates("Multinomial StatelessMultinomial")
def choices(d: Draw, name: str) -> Tensor:
    logits = d.tensor([d.size(), d.pick([1, 2, 5, 40])], d.pick([*FLOATS, "float16"]), edges=True)
    inputs = [logits, d.index(d.pick([0, 1, 1, 3, 20]), "int32")]
    return seeded(d, name, inputs, output_dtype=d.pick(INDICES))


@generates("RandomShuffle StatelessShuffle")
def shuffle(d: Draw, name: str) -> Tensor:
    return seeded(d, name, [d.any_tensor(d.shape())])


@generates("streams", weight=2)
def streams(d: Draw, _: str) -> Tensor:
    """Each pass of a loop goes on in the stream from where the last one left it."""
    name, generator = d.pick(
        [
            ("TruncatedNormal", floats),
            ("RandomUniformInt", integers),
            ("Multinomial", choices),
            ("RandomShuffle", shuffle),
        ]
    )
    draw = generator(d, name).op
    attributes = {key: draw.get_attr(key) for key in ("seed", "seed2")}
    if name == "TruncatedNormal":
        attributes["dtype"] = draw.get_attr("dtype")
    if name == "Multinomial":
        attributes["output_dtype"] = draw.get_attr("output_dtype")
    return tf.compat.v1.while_loop(
        lambda i, _: i < 3,
        lambda i, _: [i + 1, op(name, *draw.inputs, **attributes)],
        [0, draw.outputs[0]],
        shape_invariants=[tf.TensorShape([]), tf.TensorShape(None)],
        parallel_iterations=1,
    )[1]
