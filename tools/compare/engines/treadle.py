import treadle

from . import Bind, Call, Setup, Ways


def ways(setup: Setup) -> Ways:
    treadle.set_num_threads(setup.threads)

    def load() -> Bind:
        call = treadle.Session(setup.model, **setup.options).prepare(setup.fetches, setup.feeds)
        return lambda feeds: Call(call.bind(*feeds.values()))

    return {"bound call": load}
