from functools import partial
from typing import Any

import openvino

from ..rows import Feeds, feed_name, fetch_name
from . import Call, Setup, Ways

CORE = openvino.Core()
CORE.get_versions("CPU")  # loads the plug-in, which is part of the import and not of a load


def compiled(setup: Setup, model: Any) -> Any:
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": setup.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may take fewer threads than the others
        "CPU_DENORMALS_OPTIMIZATION": True,  # as TensorFlow does
    }
    return CORE.compile_model(model, "CPU", config)


def used_feeds(model: Any, feeds: Feeds) -> Feeds:
    used = {name for port in model.inputs for name in port.names}
    named = {f"{feed_name(index)}:0": array for index, array in enumerate(feeds.values())}
    return {name: array for name, array in named.items() if name in used}


def bind(setup: Setup, model: Any, feeds: Feeds) -> Call:
    request = model.create_infer_request()
    for name, array in used_feeds(model, feeds).items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    outputs = [model.output(f"{fetch_name(index)}:0") for index in range(len(setup.fetches))]
    return Call(
        partial(request.infer, share_outputs=True),
        lambda returned: [returned[port] for port in outputs],
    )


def bind_reshaped(setup: Setup, feeds: Feeds) -> Call:
    model = CORE.read_model(setup.model)
    model.reshape({name: list(array.shape) for name, array in used_feeds(model, feeds).items()})
    return bind(setup, compiled(setup, model), feeds)


def ways(setup: Setup) -> Ways:
    found: Ways = {"one model": lambda: partial(bind, setup, compiled(setup, setup.model))}
    if setup.shapes_vary:
        found["a model for each shape"] = lambda: partial(bind_reshaped, setup)
    return found
