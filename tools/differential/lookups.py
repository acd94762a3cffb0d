"""Hash tables, and strings on their way into them."""

import numpy as np
import tensorflow as tf

from .draw import COMPUTED, FLOATS, INDICES, Draw, Shape, Tensor, generates, op


def strings(d: Draw, shape: Shape) -> Tensor:
    lengths = d.arrays.integers(0, d.pick([4, 20, 70, 300]), shape)
    texts = [d.arrays.bytes(int(length)) for length in lengths.ravel()]
    return tf.constant(texts, tf.string, shape)


@generates("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong")
def hashed(d: Draw, name: str) -> Tensor:
    key = {"key": d.several(2, 0, 2**62)} if name.endswith("Strong") else {}
    return op(name, strings(d, d.shape(0, 2)), d.pick([1, 10, 2**62 + 1]), **key)


@generates("AsString")
def printed(d: Draw, name: str) -> Tensor:
    """Judged by the hashes of the strings."""
    dtype = d.pick(COMPUTED)
    form: dict[str, object] = {"width": d.pick([-1, 3, 12]), "fill": d.pick(["", "0", " ", "-"])}
    if dtype in FLOATS:
        form |= {"precision": d.pick([-1, 0, 3]), d.pick(["scientific", "shortest"]): d.flip()}
    text = op(name, d.tensor(d.shape(0, 2), dtype, edges=True), **form)
    return op("StringToHashBucketFast", text, 2**62)


@generates("HashTable HashTableV2 MutableHashTable MutableHashTableV2", weight=2)
def table(d: Draw, name: str) -> Tensor:
    version, is_mutable = "V2" * name.endswith("V2"), name.startswith("Mutable")
    by_text, dtype = d.flip(), d.pick(["float32", "float64", *INDICES])

    def keys(numbers: object) -> Tensor:
        given = d.operand(numbers, "int64")
        return op("AsString", given) if by_text else given

    def entries(numbers: list[int]) -> list[Tensor]:
        return [keys(numbers), d.tensor([len(numbers)], dtype)]

    handle = op(name, "string" if by_text else "int64", dtype)
    fill = "LookupTableImport" if is_mutable or d.flip() else "InitializeTable"
    done = op(fill + version, handle, *entries(d.shuffled(30)[: d.between(1, 25)]))
    # Made first: TensorFlow drops a control edge that an input has too, and that one may be fed.
    added, removed = entries(d.several(9, 0, 40)), keys(d.several(5, 0, 40))
    wanted, default = keys(np.abs(d.values(d.shape(0, 2), "int64")) * 4), d.tensor([], dtype)
    if is_mutable:
        with tf.control_dependencies([done]):
            done = op("LookupTableInsert" + version, handle, *added)
    if is_mutable and version:
        with tf.control_dependencies([done]):
            done = op("LookupTableRemoveV2", handle, removed)
    with tf.control_dependencies([done]):
        found = op("LookupTableFind" + version, handle, wanted, default)
        values = op("LookupTableExport" + version, handle, wanted.dtype, dtype)[1]
        return [found, op("LookupTableSize" + version, handle), op("Max", values, 0)]


@generates("StringFormat")
def message(d: Draw, name: str) -> Tensor:
    tensors = [d.any_tensor(d.shape(0, 3)) for _ in range(d.between(1, 2))]
    return op(name, tensors, "<%s>" * len(tensors), summarize=d.pick([-1, 1, 3]))
