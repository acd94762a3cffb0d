"""Writes the models in this folder with TensorFlow, and what TensorFlow computes with them.

python tests/models/make.py
"""

import gzip
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

HERE = Path(__file__).parent
tf1 = tf.compat.v1
random = np.random.RandomState(0)
expected = {}


def spec(shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


class Module(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(random.randn(3, 2).astype("f"), name="dense/kernel")
        self.bias = tf.Variable([0.5, -0.5], name="dense/bias")
        self.steps = tf.Variable(0, dtype=tf.int64, name="steps")
        self.left = tf.Variable(1.0, name="left")
        self.right = tf.Variable(10.0, name="right")
        self.table = tf.Variable(random.randn(5, 2).astype("f"), name="table")
        self.words = tf.Variable(["one", "", "th\0ree"], name="words")

    @tf.function(input_signature=[spec([None, 3])])
    def serve(self, x):
        return {"y": x @ self.kernel + self.bias}

    @tf.function(input_signature=[spec([None, 3]), spec([None, 2])])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.serve(x)["y"] - y))
        weights = [self.kernel, self.bias]
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.1 * gradient)
        tf.debugging.assert_less(loss, 1e6, message="it has diverged")
        return {"loss": loss, "steps": self.steps.assign_add(1)}

    @tf.function(input_signature=[spec([], tf.int32)])
    def loops(self, n):
        total = 0.0
        for i in tf.range(n):
            for _ in tf.range(i):
                self.left.assign_add(self.bias[0])
            if i % 2 == 0:
                self.right.assign(self.right * 0.5 + self.left)
            total += self.right
        return {"total": total, "left": self.left + 0, "right": self.right + 0}

    @tf.function(input_signature=[spec([], tf.bool)])
    def choose(self, flag):
        handle = tf.cond(flag, lambda: self.left.handle, lambda: self.right.handle)
        tf.raw_ops.AssignAddVariableOp(resource=handle, value=100.0)
        chosen = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
        with tf.control_dependencies([chosen]):
            return {"chosen": chosen, "sum": self.left + self.right}

    @tf.function(input_signature=[spec([None], tf.int32)])
    def embed(self, ids):
        rows = tf.gather(self.table, ids)
        self.table.scatter_add(tf.IndexedSlices(rows, ids))
        return {"rows": rows, "table": self.table + 0}

    @tf.function(input_signature=[spec([None], tf.string)])
    def rename(self, words):
        old = tf.identity(self.words)
        self.words.assign(tf.concat([words[:1], self.words[:2]], 0))
        return {"old": old, "words": tf.identity(self.words)}


def make_module():
    module = Module()
    keys = ["train", "loops", "choose", "embed", "rename"]
    signatures = {"serving_default": module.serve} | {key: getattr(module, key) for key in keys}
    tf.saved_model.save(module, HERE / "module", signatures)
    (HERE / "module/fingerprint.pb").unlink()
    x, y = random.randn(4, 3).astype("f"), random.randn(4, 2).astype("f")
    expected.update(x=x, y=y)
    calls = [("serve", x), ("train", x, y), ("train", x, y), ("loops", 5), ("choose", True)]
    calls += [("choose", False), ("embed", [3, 1, 3]), ("serve", x)]
    for index, (key, *inputs) in enumerate(calls):
        for name, value in getattr(module, key)(*inputs).items():
            expected[f"module/{index}/{name}"] = value.numpy()


def make_checkpoint():
    """Partitions, references, an optimizer's slots, a local variable, and writes in a branch."""
    with tf.Graph().as_default(), tf1.Session() as session:
        x = tf1.placeholder(tf.float32, [None, 200], "x")
        kernel = tf1.get_variable(
            "kernel",
            [200, 2],
            initializer=tf1.random_normal_initializer(stddev=0.1, seed=1),
            partitioner=tf1.fixed_size_partitioner(3),
            use_resource=False,
        )
        calls = tf1.Variable(7, collections=["local_variables"], name="calls", use_resource=False)
        loss = tf.reduce_mean(tf.square(x @ kernel), name="loss")
        tf1.train.AdamOptimizer(0.01).minimize(loss, name="train")
        counted = tf1.cond(loss > 0, lambda: tf1.assign_add(calls, 1), lambda: calls)
        with tf.control_dependencies([counted]):
            tf.multiply(calls, 2, name="doubled")
        session.run([tf1.global_variables_initializer(), tf1.local_variables_initializer()])
        tf1.train.Saver(save_relative_paths=True).save(session, str(HERE / "checkpoint/net"), 5)
        expected["wide"] = wide = random.randn(3, 200).astype("f")
        steps = [session.run(["loss:0", "doubled:0", "train"], {x: wide}) for _ in range(3)]
        expected["checkpoint/losses"], expected["checkpoint/doubled"], _ = zip(*steps, strict=True)


def make_odd_savers():
    """Checkpoints in which a variable's key is not its name. In each, y is [1, 2, 3, 4]."""

    def averaged(weights):
        average = tf.train.ExponentialMovingAverage(0.5)
        average.apply([weights])
        return {"var_list": average.variables_to_restore()}

    def with_failing_setup(weights):
        tf1.Variable(tf.linalg.cholesky(tf.linalg.diag(weights)), collections=["local_variables"])
        return {}

    def with_other_type(_):
        tf1.Variable(1j, name="other")
        return {}

    savers = [averaged, with_failing_setup, with_other_type]
    savers += [lambda weights: {"var_list": {"renamed": weights}, "reshape": True}, None]
    for name, options in zip(
        ["averaged", "failing", "other", "reshaped", "none"], savers, strict=True
    ):
        with tf.Graph().as_default(), tf1.Session() as session:
            parts = None if options else tf1.fixed_size_partitioner(2)
            weights = tf1.get_variable("w", [4], partitioner=parts, use_resource=False)
            tf.identity(weights, "y")
            saver = tf1.train.Saver(**(options(weights) if options else {}))
            session.run(tf1.global_variables_initializer())
            for part in tf1.global_variables():
                if part.op.name.startswith("w"):
                    values = np.arange(1, part.shape[0] + 1) + (2 if "part_1" in part.name else 0)
                    part.load(values)
            prefix = saver.save(session, str(HERE / "odd" / name), write_state=False)
            if not options:
                tf1.train.export_meta_graph(f"{prefix}.meta")


def update_ops():
    kinds = ("Apply", "SparseApply", "Scatter", "AssignAdd", "AssignSub")
    for name in dir(tf.raw_ops):
        definition = op_def_registry.get(name)
        if not definition or not name.removeprefix("Resource").startswith(kinds):
            continue
        first = definition.input_arg[0]
        if (first.is_ref or first.type == tf.resource) and "Sign" not in name:
            options = {"use_nesterov", "multiply_linear_by_lr", "update_slots"}
            yield name, definition, {}
            for option in (each for each in definition.attr if each.name in options):
                yield name, definition, {option.name: not option.default_value.b}


def make_updates():
    """Every op that updates variables, each on its own. `init` sets them, and `step` runs all."""
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        steps = []
        for name, definition, options in update_ops():
            inputs = {}
            sparse = any(each.name == "indices" for each in definition.input_arg)
            for each in definition.input_arg:
                if each.is_ref or each.type == tf.resource:
                    value = random.uniform(0.5, 1, (4, 2)) / (4 if each.name == "mg" else 1)
                    label = "/".join([name, *options, each.name])
                    variable = tf1.Variable(
                        value.astype("f"), name=label, use_resource=not each.is_ref
                    )
                    inputs[each.name] = variable._ref() if each.is_ref else variable.handle
                elif each.name == "indices":
                    rows = [3, 0, 1] if "Apply" in name else [3, 0, 3]
                    inputs[each.name] = [[row] for row in rows] if "Nd" in name else rows
                elif each.name in ("grad", "delta", "updates", "value"):
                    inputs[each.name] = random.randn(3 if sparse else 4, 2).astype("f")
                else:
                    special = {"global_step": 3, "lr_power": -0.6}
                    inputs[each.name] = special.get(each.name, float(random.uniform(0.1, 0.9)))
            steps.append(getattr(tf.raw_ops, name)(**inputs, **options))
        step = tf.group(steps, name="step")
        session.run(tf1.global_variables_initializer())
        session.run(step)
        session.run(step)
        for variable in tf1.global_variables():
            expected[f"updates/{variable.op.name}"] = session.run(variable)
        content = graph.as_graph_def().SerializeToString()
        (HERE / "updates.pb.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    for folder in "module", "checkpoint", "odd":
        shutil.rmtree(HERE / folder, ignore_errors=True)
    make_module()
    tf1.disable_control_flow_v2()
    make_checkpoint()
    make_updates()
    make_odd_savers()
    np.savez_compressed(HERE / "expected.npz", **expected)
