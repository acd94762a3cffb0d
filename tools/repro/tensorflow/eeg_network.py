"""A training step of the three-branch 3-D network of the thread-limit report.

Run as a script, it writes the graph that `treadle repro` trains:

    python eeg_network.py ../eeg_network.pb.gz
"""

import gzip
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

SIGNAL = [7, 6, 240, 1]  # rows and columns of electrodes, samples, channels
TAPS = [62, 125, 250]
CLASSES = 4
LEARNING_RATE = 0.02


def build(grouped: bool, variables: bool = False) -> Any:
    """Feeds: signal, labels and weights/*. Fetches: logits, loss and updated/*.

    With `variables` the weights are those instead, and the node `train` updates them.
    Without `grouped`, each grouped Conv3D is written as one Conv3D per group.
    """
    weights = {}

    def weight(name: str, *shape: int) -> Any:
        make = tf.raw_ops.VariableV2 if variables else tf.raw_ops.Placeholder
        weights[name] = make(dtype=tf.float32, shape=shape, name=f"weights/{name}")
        return weights[name]

    def convolve(x: Any, filters: Any, padding: str) -> Any:
        groups = 1 if grouped else x.shape[-1] // filters.shape[-2]
        if groups == 1:
            return tf.raw_ops.Conv3D(input=x, filter=filters, strides=[1] * 5, padding=padding)
        pairs = zip(tf.split(x, groups, -1), tf.split(filters, groups, -1), strict=True)
        return tf.concat([convolve(part, own, padding) for part, own in pairs], -1)

    def normalize(x: Any, name: str) -> Any:
        gamma, beta = (weight(f"{name}_{kind}", x.shape[-1]) for kind in ("gamma", "beta"))
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2, 3]), beta, gamma, 1e-3)

    def activate_and_pool(x: Any, samples: int) -> Any:
        return tf.nn.avg_pool3d(tf.nn.elu(x), [1, 1, samples], [1, 1, samples], "VALID")

    def branch(x: Any, taps: int) -> Any:
        name = f"b{taps}"
        x = normalize(convolve(x, weight(f"{name}_time", 1, 1, taps, 1, 8), "SAME"), f"{name}_bn1")
        x = convolve(x, weight(f"{name}_space", 7, 6, 1, 1, 16), "VALID")
        x = activate_and_pool(normalize(x, f"{name}_bn2"), 4)
        x = convolve(x, weight(f"{name}_depthwise", 1, 1, 16, 1, 16), "SAME")
        x = convolve(x, weight(f"{name}_pointwise", 1, 1, 1, 16, 16), "SAME")
        x = activate_and_pool(normalize(x, f"{name}_bn3"), 8)
        return tf.reshape(x, [-1, 112]) @ weight(f"{name}_dense", 112, CLASSES)

    with tf.Graph().as_default() as graph:
        signal = tf.compat.v1.placeholder(tf.float32, [None, *SIGNAL], "signal")
        labels = tf.compat.v1.placeholder(tf.int32, [None], "labels")
        logits = tf.add_n([branch(signal, taps) for taps in TAPS], "logits")
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        loss = tf.reduce_mean(losses, name="loss")
        update = tf.compat.v1.assign_sub if variables else tf.subtract
        updates = [
            update(weights[name], LEARNING_RATE * gradient, name=f"updated/{name}")
            for name, gradient in zip(weights, tf.gradients(loss, [*weights.values()]), strict=True)
        ]
        tf.group(updates, name="train")
    return graph


def draw_feeds(graph: Any, batch: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    feeds: dict[str, Any] = {
        "signal:0": random.normal(size=[batch, *SIGNAL]),
        "labels:0": random.integers(CLASSES, size=batch),
    }
    for node in graph.get_operations():
        if node.name.startswith("weights/"):
            shape = node.outputs[0].shape.as_list()
            feeds[f"{node.name}:0"] = (
                random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
                if len(shape) > 1
                else np.full(shape, node.name.endswith("gamma"))
            )
    return feeds


def train(session: Any, batch: int, steps: int) -> list[float]:
    """The loss at each step."""
    feeds = draw_feeds(session.graph, batch)
    updates = {name: name.replace("weights", "updated") for name in feeds if "weights" in name}
    losses = []
    for _ in range(steps):
        loss, weights = session.run(["loss:0", updates], feeds)
        losses.append(float(loss))
        feeds |= weights
    return losses


if __name__ == "__main__":
    serialized = (
        build(grouped=True, variables=True).as_graph_def().SerializeToString(deterministic=True)
    )
    Path(sys.argv[1]).write_bytes(gzip.compress(serialized, mtime=0))
