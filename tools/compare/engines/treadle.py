from functools import partial

import treadle

from . import Bind, Call, Setup, Ways


def ways(setup: Setup) -> Ways:
    treadle.set_num_threads(setup.threads)

    def load() -> Bind:
        call = treadle.Session(setup.model, **setup.options).prepare(setup.fetches, setup.feeds)
        return lambda feeds: Call(partial(call, *feeds.values()))

    return {"prepared call": load}
