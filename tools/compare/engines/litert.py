from functools import partial
from typing import Any

from ai_edge_litert.interpreter import Interpreter  # type: ignore[import-not-found]

from ..rows import Feeds, feed_name, fetch_name
from . import Call, Setup, Ways


def load(setup: Setup) -> Any:
    """The interpreter hands XNNPACK all that it can take, in float32."""
    return Interpreter(str(setup.model), num_threads=setup.threads)


def places(details: list[dict[str, Any]]) -> dict[str, int]:
    return {tensor["name"]: tensor["index"] for tensor in details}


def bind(setup: Setup, shared: Any, feeds: Feeds) -> Call:
    """A shared interpreter is resized in each call. Otherwise these feeds get one of their own, and
    stay in its tensors, as they stay bound in the other engines."""
    interpreter = shared or load(setup)
    inputs, outputs = map(
        places, (interpreter.get_input_details(), interpreter.get_output_details())
    )
    named = {feed_name(index): array for index, array in enumerate(feeds.values())}
    arrays = {place: named[name] for name, place in inputs.items()}

    def feed() -> None:
        if setup.shapes_vary:
            for place, array in arrays.items():
                interpreter.resize_tensor_input(place, array.shape)
        interpreter.allocate_tensors()
        for place, array in arrays.items():
            interpreter.set_tensor(place, array)

    def results(_: None = None) -> list[Any]:
        return [interpreter.get_tensor(outputs[fetch_name(n)]) for n in range(len(setup.fetches))]

    def from_zeros() -> None:
        interpreter.reset_all_variables()
        interpreter.invoke()

    # The fused LSTM keeps its state from one call to the next.
    invoke = from_zeros if setup.form == "fused tflite" else interpreter.invoke

    def resized() -> list[Any]:
        feed()
        invoke()
        return results()

    if shared:
        return Call(resized)
    feed()
    return Call(invoke, results)


def ways(setup: Setup) -> Ways:
    found: Ways = {}
    if setup.shapes_vary:
        found["resized"] = lambda: partial(bind, setup, load(setup))
    return found | {"fixed shapes": lambda: partial(bind, setup, None)}
