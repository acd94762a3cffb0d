from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime

from ..rows import Feeds, feed_name, fetch_name
from . import Call, Setup, Ways


def ways(setup: Setup) -> Ways:
    outputs = [f"{fetch_name(index)}:0" for index in range(len(setup.fetches))]

    @cache
    def session() -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = setup.threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")  # as TensorFlow does
        return onnxruntime.InferenceSession(setup.model, options, ["CPUExecutionProvider"])

    def inputs(feeds: Feeds) -> Feeds:
        used = {given.name for given in session().get_inputs()}
        named = {f"{feed_name(index)}:0": array for index, array in enumerate(feeds.values())}
        return {name: array for name, array in named.items() if name in used}

    def plain(feeds: Feeds) -> Call:
        return Call(partial(session().run, outputs, inputs(feeds)))

    def bound(feeds: Feeds) -> Call:
        binding = session().io_binding()
        for name, array in inputs(feeds).items():
            binding.bind_cpu_input(name, array)
        results = [np.zeros_like(result) for result in plain(feeds).run()]
        for name, array in zip(outputs, results, strict=True):
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return Call(partial(session().run_with_iobinding, binding), lambda _: results)

    return {"run": lambda: plain, "IO binding": lambda: bound}
