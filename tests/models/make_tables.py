"""Writes the SavedModel `tables` in this folder, and what TensorFlow computes with it.

python tests/models/make_tables.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
WORDS = ["ant", "bee", "cat", "", "dog"]
NUMBERS = [[3, 40, -7], [12, 3, 99]]
layers = tf.keras.layers


def vector(dtype):
    return tf.TensorSpec([None], dtype)


class Tables(tf.Module):
    def __init__(self, vocabulary):
        columns = tf.lookup.TextFileInitializer(vocabulary, tf.string, 0, tf.float32, 1, None, ",")
        lines = tf.lookup.TextFileInitializer(vocabulary, tf.int64, -1, tf.string, -2)
        self.weights = tf.lookup.StaticHashTable(columns, -1.0)
        self.lines = tf.lookup.StaticHashTable(lines, "none")
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.counts.insert(["bee", "dog"], tf.constant([5, 7], tf.int64))
        self.of_words = {
            "string_lookup": layers.StringLookup(vocabulary=["cat", "ant"], num_oov_indices=3),
            "hashed_words": layers.Hashing(1000, salt=[1, 2]),
        }
        self.of_numbers = {
            "integer_lookup": layers.IntegerLookup(vocabulary=[3, 12], output_mode="count"),
            "hashed_numbers": layers.Hashing(1000),
            "discretized": layers.Discretization([0.0, 10.0], output_mode="multi_hot"),
        }

    @tf.function(input_signature=[vector(tf.string), tf.TensorSpec([None, 3], tf.int64)])
    def serve(self, words, numbers):
        return {
            "weights": self.weights.lookup(words),
            "lines": self.lines.lookup(numbers[0] - 2),
            "counts": self.counts.lookup(words),
            **{key: layer(words) for key, layer in self.of_words.items()},
            **{key: layer(numbers) for key, layer in self.of_numbers.items()},
        }

    @tf.function(input_signature=[vector(tf.string)])
    def count(self, words):
        self.counts.insert(words, self.counts.lookup(words) + 1)
        return {"size": self.counts.size()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary = Path(scratch) / "vocabulary.txt"
        vocabulary.write_bytes(b"cat,0.5\r\nant,2\ndog,-3e2")
        module = Tables(str(vocabulary))
        shutil.rmtree(HERE / "tables", ignore_errors=True)
        signatures = {"serving_default": module.serve, "count": module.count}
        tf.saved_model.save(module, HERE / "tables", signatures)
    (HERE / "tables/fingerprint.pb").unlink()
    results = {key: y.numpy() for key, y in module.serve(WORDS, NUMBERS).items()}
    results["lines"] = results["lines"].astype("S")
    np.savez_compressed(HERE / "tables.npz", words=np.array(WORDS, "S"), numbers=NUMBERS, **results)
