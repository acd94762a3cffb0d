"""Writes the fuzzers' first inputs: python seeds.py OUT [FOLDER]...

They come from the project's own fixtures, and from the conformance cases under each FOLDER.
"""

import contextlib
import gzip
import hashlib
import io
import json
import os
import sys
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/support"))

import text_graphs  # noqa: E402

LARGEST_SEED = 8192
DATA_TYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int64": 9, "bool": 10}

# Just enough of protobuf's encoding to take a GraphDef apart. See treadle_graphdef.proto for the
# numbers of the fields.


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def parts(message: bytes, number: int) -> Iterator[bytes]:
    """The strings or messages in one field."""
    stream = io.BytesIO(message)

    def read_varint() -> int:
        (byte,) = stream.read(1)
        return byte if byte < 128 else byte & 127 | read_varint() << 7

    while stream.tell() < len(message):
        key = read_varint()
        size = {1: 8, 5: 4}.get(key & 7) or read_varint()
        value = stream.read(size if key & 7 else 0)
        if key == number << 3 | 2:
            yield value


def part(message: bytes, *path: int) -> bytes:
    for number in path:
        message = next(parts(message, number), b"")
    return message


def make_node(name: bytes, op: bytes, **attributes: bytes) -> bytes:
    entries = (field(1, key.encode()) + field(2, value) for key, value in attributes.items())
    return field(1, name) + field(2, op) + b"".join(field(5, entry) for entry in entries)


def without_weights(node: bytes) -> bytes:
    """A long constant as float32 zeros, which take no room."""
    if part(node, 2) != b"Const" or len(node) < 512:
        return node
    tensor = next(part(entry, 2, 8) for entry in parts(node, 5) if part(entry, 1) == b"value")
    if not tensor.startswith(field(1, DATA_TYPES["float32"])):
        return node
    return make_node(
        part(node, 1), b"Const", value=field(8, tensor[:2] + field(2, part(tensor, 2)))
    )


def feed_node(name: bytes, spec: dict[str, Any], folder: Path) -> bytes:
    """A constant if its values may be sizes or indices, and else a placeholder of its shape."""
    if "stored" in spec:
        with np.load(folder / "arrays.npz") as arrays:
            array = arrays[spec["stored"]]
    elif "value" in spec:
        array = np.array(spec["value"], spec["dtype"])
    else:
        array = np.zeros(spec["shape"], spec["dtype"])
    dtype = DATA_TYPES.get(array.dtype.name, 1)
    shape = b"".join(field(2, field(1, size)) for size in array.shape)
    if "draw" in spec or array.size > 32:
        return make_node(name, b"Placeholder", dtype=field(6, dtype), shape=field(7, shape))
    tensor = field(1, dtype) + field(2, shape) + field(4, array.tobytes())
    return make_node(name, b"Const", value=field(8, tensor))


def node_name(tensor: bytes) -> bytes:
    return tensor.lstrip(b"^").split(b":")[0]


class Graph:
    def __init__(self, graph_def: bytes) -> None:
        self.nodes = {part(node, 1): without_weights(node) for node in parts(graph_def, 1)}
        self.functions = {part(f, 1, 1): f for f in parts(part(graph_def, 2), 1)}

    def needed_for(self, fetches: list[bytes], feeds: dict[bytes, bytes]) -> bytes:
        nodes: dict[bytes, bytes] = {}
        names = [node_name(fetch) for fetch in fetches]
        for name in names:
            node = feeds.get(name, self.nodes.get(name))
            if node and name not in nodes:
                nodes[name] = node
                names += map(node_name, parts(node, 3))
        callers = list(nodes.values())
        unused = dict(self.functions)
        for caller in callers:
            callers += [unused.pop(name) for name in list(unused) if name in caller]
        library = b"".join(field(1, function) for function in callers[len(nodes) :])
        versions = field(4, field(1, 2000))
        return b"".join(field(1, node) for node in nodes.values()) + field(2, library) + versions


def own_graphs() -> Iterator[bytes]:
    yield (ROOT / "tests/fuzz/functions.pbtxt").read_bytes()
    yield (ROOT / "tests/fuzz/saved_model.pbtxt").read_bytes()
    updates = Graph(gzip.decompress((ROOT / "tests/models/updates.pb.gz").read_bytes()))
    for name in [name for name in updates.nodes if b"/" not in name][::4]:
        yield updates.needed_for([name], {})
    for write in (text_graphs.identity, text_graphs.squarings):
        text = Path(write()).read_bytes()
        yield from (text, gzip.compress(text, mtime=0))
    for graph_def in (
        (ROOT / "examples/demo/shapes.pb").read_bytes(),
        gzip.decompress((ROOT / "tools/repro/eeg_network.pb.gz").read_bytes()),
    ):
        graph = Graph(graph_def)
        for name in list(graph.nodes)[::8]:
            yield graph.needed_for([name], {})


def case_graphs(folder: Path) -> Iterator[bytes]:
    """A small graph for each run of a case."""
    case = json.loads((folder / "case.json").read_text())
    path = folder / case.get("graph", "graph.pb")
    if not path.is_file():  # a SavedModel or a checkpoint, where the target takes one file
        return
    content = path.read_bytes()
    yield content
    with contextlib.suppress(ValueError, StopIteration):  # it is text, or broken on purpose
        graph = Graph(content)
        for run in case["runs"]:
            specs = {node_name(name.encode()): spec for name, spec in run["feeds"].items()}
            feeds = {name: feed_node(name, spec, folder) for name, spec in specs.items()}
            yield graph.needed_for([fetch.encode() for fetch in run["fetches"]], feeds)


def checkpoints() -> Iterator[bytes]:
    yield from (index.read_bytes() for index in (ROOT / "tests/models").rglob("*.index"))
    shape = field(2, field(2, field(1, 2)))
    entries = {b"": field(1, 1)}
    for name, dtype in (b"numbers", 1), (b"strings", 7):
        entries[name] = field(1, dtype) + shape + field(5, 8)
    counted = (bytes([len(text)]) + text for entry in entries.items() for text in entry)
    yield bytes([len(entries)]) + b"".join(counted) + bytes(16)


def arrays() -> Iterator[bytes]:
    yield (ROOT / "examples/demo/probabilities.npy").read_bytes()
    values = np.arange(6).reshape(2, 3)
    numbers = ("?", "i1", "<u2", ">i4", "<u8", "<f2", ">f4", "<f8", "V2", "g", "<c8", ">c16")
    for dtype in (*numbers, "S3", "<U2"):
        array = np.zeros(3, dtype) if dtype == "V2" else values.astype(dtype)
        for save in (np.save, np.savez, np.savez_compressed):
            for ordered in (array, array.T):
                save(file := io.BytesIO(), ordered)
                yield file.getvalue()


def texts() -> Iterator[bytes]:
    words = "dense/x:0 ^dense/x \u202e\u00e9 true -0.5e3 nan 1,3,4 [[1,2],[3,4]] [] 512M 1.5GiB"
    yield from (word.encode() for word in words.split())
    # In the order of the files in text.cc.
    limits = "150000 100000\f64\f9\f1073741824\f250000\f100000\f"
    yield f"0::/job\n\f30 1 0:26 / /c rw shared:4 - cgroup2 cgroup2 rw\n\f{limits}".encode()
    mount = "30 1 0:26 /a\\040b /c rw - cgroup cgroup rw,cpu,pids,memory\n"
    yield f"3:cpu,pids,memory:/a b/job\n\f{mount}\f{limits}".encode()


def sounds() -> Iterator[bytes]:
    for channels in (1, 2):
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((channels, 2, 16000, 0, "NONE", ""))
            writer.writeframes(bytes(range(24)))
        sound = file.getvalue()
        yield from (sound, sound[:12] + b"JUNK\3\0\0\0abc\0" + sound[12:])


def write_seeds(folder: Path, seeds: Iterator[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= LARGEST_SEED:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def main() -> None:
    out, *folders = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # where text_graphs writes
        write_seeds(out / "graphs", own_graphs())
    write_seeds(out / "checkpoints", checkpoints())
    write_seeds(out / "arrays", arrays())
    write_seeds(out / "text", texts())
    write_seeds(out / "wav", sounds())
    for folder in folders:
        for case in sorted(folder.rglob("case.json")):
            write_seeds(out / "graphs", case_graphs(case.parent))


if __name__ == "__main__":
    main()
