"""The package on the simulator, whose memory the host can read. Each script has a process of its
own, as the simulator has to be loaded first."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import collections, pathlib, sys
import numpy as np, pytest, treadle

def graph_of(op, dtype="DT_FLOAT"):
    return treadle.Session(f'''
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: {dtype} }} }} }}
        node {{ name: "y" op: "{op}" input: "x" }}'''.encode(), device="cuda")

def up(array, dtype="DT_FLOAT"):
    return graph_of("Identity", dtype).run("y", {"x": array}, results_on_gpu=True)

def calls_of(action):
    log = pathlib.Path("calls")
    log.write_text("")
    action()
    return dict(collections.Counter(log.read_text().split()))
"""


@pytest.fixture
def script(root, build, simulated, treadle):
    def run(text, *words, trouble=""):
        Path("script.py").write_text(PRELUDE + textwrap.dedent(text))
        folders = [build / "python", root / "tests/python", root / "tests/support"]
        variables = simulated | {
            "PYTHONPATH": ":".join(map(str, folders)),
            "SIMULATED_CALLS": "calls",
            "SIMULATED_GPU": trouble,
        }
        subprocess.run(
            [sys.executable, "script.py", *words], env=variables, timeout=600, check=True
        )

    return run


def test_arrays_stay_on_the_gpu_by_dlpack(script):
    script("""
        x = np.arange(6, dtype="float32").reshape(2, 3)
        negate = graph_of("Neg")
        y = negate.run("y", {"x": up(x)}, results_on_gpu=True)
        assert isinstance(y, treadle.GpuArray)
        assert (y.shape, y.dtype, y.__dlpack_device__()) == ((2, 3), "float32", (2, 0))

        class Foreign:
            __dlpack_device__ = y.__dlpack_device__
            def __dlpack__(self, *, stream):
                assert stream == 1
                return y.__dlpack__()

        np.testing.assert_array_equal(negate.prepare("y", ["x"])(Foreign()), x)
        for dtype, name in ("bool", "DT_BOOL"), ("uint8", "DT_UINT8"), ("int64", "DT_INT64"):
            for values in x.astype(dtype), x[:0].astype(dtype), x.astype(dtype)[1, 1]:
                back = graph_of("Identity", name).run("y", {"x": up(values, name)})
                np.testing.assert_array_equal(back, values, strict=True)
        with pytest.raises(treadle.Error, match="it is int64, but the graph declares float32"):
            negate.run("y", {"x": up([1], "DT_INT64")})
        Foreign.__dlpack__ = lambda self, stream: y.__dlpack__(dl_device=(1, 0))
        with pytest.raises(treadle.Error, match="feed 'x': its library does not share it: a Gpu"):
            negate.run("y", {"x": Foreign()})
    """)


def test_a_warm_resnet50_is_one_launch_and_copies_only_what_the_host_has(script, row):
    case, _ = row("resnet50:b1")
    text = """
        call = treadle.Session(sys.argv[1], device="cuda").prepare("Identity", ["x"])
        x = np.zeros((1, 224, 224, 3), "float32")
        there = up(x)
        for _ in range(3):
            from_host = calls_of(lambda: call(x))
            on_gpu = calls_of(lambda: call(there, results_on_gpu=True))
        assert from_host == {"graph": 1, "pinned-upload": 1, "pinned-download": 1}, from_host
        assert on_gpu == {"graph": 1}, on_gpu
    """
    script(text, case.graph, trouble="no work")


def test_other_batch_sizes_seldom_compile_and_other_sessions_never(script, root):
    text = """
        images = np.load(sys.argv[2]).repeat(10, 0)

        def compilations():
            session = treadle.Session(sys.argv[1], device="cuda")
            runs = [lambda n=n: session.run(None, {"images": images[:n]}) for n in range(2, 41)]
            return [calls_of(run).get("compile", 0) for run in runs]

        first = compilations()
        assert first[0] > 0 and sum(first[1:]) <= 2 * first[0], first  # for other sizes of tile
        assert not any(compilations())
    """
    script(
        text, root / "examples/demo/shapes.pb", root / "examples/demo/images.npy", trouble="no work"
    )


@pytest.mark.parametrize("name", ["dense", "convolution", "embedding", "lstm"])
def test_fit_follows_keras_and_a_checkpoint_has_what_it_has_learnt(script, name):
    text = """
        import training_data as data
        from trainable import KERAS, unpack

        name = sys.argv[1]
        model, (x, y, held_out) = treadle.Model(unpack(name), device="cuda"), data.draw(name)
        found = model.fit(x, y, batch_size=data.BATCH, epochs=3, shuffle=False, verbose=0)
        np.testing.assert_allclose(found["loss"], KERAS[name]["loss"], rtol=1e-3)
        model.save("trained")
        for metric, value in treadle.Model("trained").evaluate(*held_out).items():
            np.testing.assert_allclose(value, KERAS[f"{name} afterwards"][metric], rtol=1e-3)
    """
    script(text, name)
