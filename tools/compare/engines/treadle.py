from functools import partial

import treadle

from . import Bind, Call, Setup, Ways


def ways(setup: Setup) -> Ways:
    treadle.set_num_threads(setup.threads)

    def plain() -> Bind:
        session = treadle.Session(setup.model, **setup.options)
        return lambda feeds: Call(partial(session.run, setup.fetches, feeds))

    def bound() -> Bind:
        call = treadle.Session(setup.model, **setup.options).prepare(setup.fetches, setup.feeds)
        return lambda feeds: Call(call.bind(*feeds.values()))

    return {"run": plain, "bound call": bound}
