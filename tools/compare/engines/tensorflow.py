from functools import partial

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from ..rows import feed_name, fetch_name
from . import Bind, Call, Setup, Ways

ON_THE_CALLER = -1  # as inter_op_parallelism_threads


def load(setup: Setup, inter_op: int, executor: str = "") -> Bind:
    with tf.Graph().as_default() as graph:
        definition = tf.compat.v1.GraphDef.FromString(setup.model.read_bytes())
        tf.import_graph_def(definition, name="")
    config = tf.compat.v1.ConfigProto(
        inter_op_parallelism_threads=inter_op,
        intra_op_parallelism_threads=setup.threads,
        experimental={"executor_type": executor},
    )
    options = CallableOptions(
        feed=[f"{feed_name(index)}:0" for index in range(len(setup.feeds))],
        fetch=[f"{fetch_name(index)}:0" for index in range(len(setup.fetches))],
    )
    # With feeds, the public make_callable() only wraps run(). This enters the executor directly.
    call = tf.compat.v1.Session(graph=graph, config=config)._make_callable_from_options(options)
    return lambda feeds: Call(partial(call, *feeds.values()))


def ways(setup: Setup) -> Ways:
    found: Ways = {
        "on the caller": partial(load, setup, ON_THE_CALLER),
        "serial executor": partial(load, setup, ON_THE_CALLER, "SINGLE_THREADED_EXECUTOR"),
    }
    if setup.threads > 1:
        found["inter-op pool"] = partial(load, setup, setup.threads)
    return found
