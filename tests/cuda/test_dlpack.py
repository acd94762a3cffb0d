"""Arrays of CuPy, PyTorch and JAX, which only a real GPU can hold."""

import numpy as np
import pytest

GRAPH = b"""
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Neg" input: "x" }"""
SIZE = 1 << 24
ADDITIONS = 200  # which keep the GPU busy for long after they are queued


@pytest.fixture(scope="module")
def negate():
    treadle = pytest.importorskip("treadle")
    try:
        call = treadle.Session(GRAPH, device="cuda").prepare("y", ["x"])
    except treadle.Error as error:
        pytest.skip(f"it needs a GPU: {error}")
    return lambda x: call(x, results_on_gpu=True)


def counted(x):
    for _ in range(ADDITIONS):
        x = x + 1
    return x


def test_cupy_arrays_are_awaited_on_their_own_stream(negate):
    cupy = pytest.importorskip("cupy")
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            y = cupy.from_dlpack(negate(counted(cupy.zeros(SIZE, "float32"))))
            np.testing.assert_array_equal(y.get(), -ADDITIONS)


def test_pytorch_tensors_are_awaited_on_their_own_stream(negate):
    torch = pytest.importorskip("torch")
    for _ in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            y = torch.from_dlpack(negate(counted(torch.zeros(SIZE, device="cuda"))))
            np.testing.assert_array_equal(y.cpu(), -ADDITIONS)


def test_jax_arrays_are_awaited(negate, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    for _ in range(3):
        y = jnp.from_dlpack(negate(counted(jnp.zeros(SIZE, "float32"))))
        np.testing.assert_array_equal(y, -ADDITIONS)


def test_a_view_is_read_from_its_offset_and_one_with_gaps_is_refused(negate):
    torch = pytest.importorskip("torch")
    x = torch.arange(12, dtype=torch.float32, device="cuda").reshape(4, 3)
    assert torch.equal(torch.from_dlpack(negate(x[1:])), -x[1:])
    with pytest.raises(Exception, match="contiguous"):
        negate(x[:, 1:])
