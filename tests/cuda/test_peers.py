"""The networks that the GPU check races are those of the graphs. They run here on the CPU."""

import json
import math
import os
import re
import sys
from pathlib import Path

import pytest
from real_cudnn import nodes_of, varints

torch = pytest.importorskip("torch", reason="the GPU check's peers need PyTorch, which is optional")

CHECK = Path(__file__).resolve().parents[2] / "tools/gpu_check"
TRAINING, *INFERENCE = (CHECK / "race.txt").read_text().split()
# Keras puts each convolution with groups in a function of its own.
PRODUCTS = re.compile(r"Conv[23]D|DepthwiseConv|.*MatMul|Einsum|StatefulPartitionedCall")


@pytest.fixture(scope="module")
def load(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(CHECK)
        patch.syspath_prepend(shared / "tools")
        torch.set_num_threads(1)
        yield __import__


@pytest.fixture
def row_of(load, shared, tmp_path):
    def find(line):
        folder, name = line.split(":")
        if "/" not in folder:
            load("zoo").expand(shared / "zoo" / folder, tmp_path)
        case = load("cases").Case((shared / "cases" if "/" in folder else tmp_path) / folder)
        return load("rows").Row(case, next(run for run in case.runs if run["name"] == name))

    return find


def shapes_of(treadle, row, names):
    graph, *feeds = row.arguments(Path("feeds.npz"))[:3]
    said = treadle("run", graph, *feeds, "--threads=1", *(f"--fetch={name}" for name in set(names)))
    found = re.findall(r"^(\S+): \w+ (\[.*\])$", said.stdout, re.M)
    return {name: json.loads(shape) for name, shape in found}


def weights_of_graph(treadle, row, nodes):
    """A lone float is an epsilon or the like, not a weight."""
    floats = [
        name
        for name, node in nodes.items()
        if node.op == "Const" and [n for n, _ in varints(node.attributes["dtype"])][1] == 1
    ]
    return sum(n for n in map(math.prod, shapes_of(treadle, row, floats).values()) if n > 1)


def multiply_adds_of_graph(treadle, row, nodes):
    def constant_behind(name):
        node = nodes[name.split(":")[0]]
        return node.name if node.op == "Const" else constant_behind(node.inputs[0])

    products = [node for node in nodes.values() if PRODUCTS.match(node.op)]
    looped = [constant_behind(node.inputs[1]) for node in products if "/while/" in node.name]
    products = [node for node in products if "/while/" not in node.name]
    names = [name for node in products for name in [node.name, *node.inputs] if name[0] != "^"]
    shapes = shapes_of(treadle, row, names + looped)

    def count(node):
        result, (first, second, *third) = shapes[node.name], map(shapes.get, node.inputs)
        if node.op == "Einsum":
            letters = node.text("equation").split("->")[0].replace(",", "")
            return math.prod(dict(zip(letters, first + second, strict=True)).values())
        if "BackpropInput" in node.op:
            result = third[0]
        weights = first if node.op == "StatefulPartitionedCall" else second
        return math.prod(result[:-1]) * math.prod(weights)

    (feed,) = row.run["feeds"].values()
    passes = math.prod(feed["shape"][:2])  # of all the examples
    return sum(map(count, products)) + passes * sum(math.prod(shapes[name]) for name in looped)


def weights_of_peer(network):
    """With the moments of batch norm. PyTorch's LSTM has each bias as the sum of two."""
    state = network.state_dict().items()
    return sum(x.numel() for name, x in state if x.is_floating_point() and "bias_hh" not in name)


def multiply_adds_of_peer(peer, feeds):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    # The counter does not see into the CPU's fused attention and LSTM.
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
        FlopCounterMode(display=False) as counter,
    ):
        peer({name: torch.from_numpy(array) for name, array in feeds.items()})
    return counter.get_total_flops() // 2


@pytest.mark.parametrize("line", INFERENCE)
def test_a_peer_has_the_weights_and_multiply_adds_of_its_graph(load, row_of, treadle, line):
    row, peers = row_of(line), load("peers")
    name, nodes = row.case.folder.name, nodes_of(row.case.graph)
    assert weights_of_peer(peers.NETWORKS[name]()) == weights_of_graph(treadle, row, nodes)
    peer = peers.peer_of(name, row.run["fetches"], "cpu", channels_last=False)
    ours = multiply_adds_of_graph(treadle, row, nodes)
    assert multiply_adds_of_peer(peer, row.case.feeds(row.run)) == ours


@pytest.fixture(scope="module")
def timer(load):
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    with load("runner").Runner(sys.executable, variables, CHECK / "time_peers.py", "cpu") as runner:
        yield runner


@pytest.mark.parametrize("line", INFERENCE)
def test_a_peer_is_timed_and_gives_its_graphs_shape(load, row_of, timer, tmp_path, line):
    row, feeds = row_of(line), tmp_path / "feeds.npz"
    row.arguments(feeds)
    assert load("race").time_peer(timer, row, feeds, deadline=math.inf) > 0


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_training_step_gives_tensorflows_loss_and_gradients(load, row_of, channels_last):
    row = row_of(TRAINING.replace("_b50", "_b4"))
    peer = load("peers").peer_of("eeg3d", row.run["fetches"], "cpu", channels_last)
    results = load("time_peers").on_cpu(peer, row.case.feeds(row.run))()
    assert row.case.mismatch(row.run, dict(zip(row.run["fetches"], results, strict=True))) is None
