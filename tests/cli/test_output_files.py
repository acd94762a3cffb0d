"""An output file appears whole or not at all."""

import fcntl
import io
import os
import re
import resource
import select
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from text_graphs import constant, identity, products, save

each_output = pytest.mark.parametrize(
    "words",
    [
        ["run", "--output"],
        ["run", "--trace"],
        ["scale", "--seconds", "0.001", "--max-threads", "1", "--plot"],
    ],
    ids=lambda words: words[-1],
)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def earlier(treadle):
    path = Path("out.npz")
    path.write_text("earlier")
    return path


def start_and_pause_while_writing(treadle, **options):
    """Returns the command, stopped at a moment when its draft has bytes in it."""
    command = [treadle.path, "run", save(constant("y", 1, [64 << 20])), "--output", "out.npz"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, **options)
    while True:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), "it ended unobserved"
        if sizes := [draft.stat().st_size for draft in Path().glob(".treadle-*")]:
            if sizes[0] >= 256 << 20:
                break
            if sizes[0] > 0:
                return process
        process.send_signal(signal.SIGCONT)
        time.sleep(0.001)
    process.kill()
    process.communicate()
    pytest.skip("the whole file was written between two looks")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_write_leaves_the_earlier_file(treadle, earlier, number):
    process = start_and_pause_while_writing(
        treadle, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=60)
    assert process.returncode == -number
    assert sorted(os.listdir()) == ["graph.pbtxt", "out.npz"]
    assert earlier.read_text() == "earlier"


def test_an_ignored_signal_does_not_stop_the_write(treadle):
    process = start_and_pause_while_writing(
        treadle, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert os.path.getsize("out.npz") > 256 << 20
    os.remove("out.npz")


@each_output
def test_running_out_of_room_leaves_the_earlier_file(treadle, earlier, words):
    done = treadle(
        *[*words, earlier, products(64), "--random-inputs"],
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert "cannot write 'out.npz'" in done.stderr
    assert sorted(os.listdir()) == ["graph.pbtxt", "out.npz"]
    assert earlier.read_text() == "earlier"


@each_output
@pytest.mark.parametrize(
    "path",
    ["no/such/folder", ".", "out.npz/", "n" * 300, "loop", "closed"],
    ids=lambda path: path[:20],
)
def test_a_wrong_path_is_found_before_the_graph_is_read(treadle, earlier, words, path):
    Path("loop").symlink_to("loop")
    Path("closed").symlink_to("/dev/fd/77")
    assert f"cannot write '{path}'" in treadle(*words, path, "missing.pb", status=1).stderr
    assert earlier.read_text() == "earlier"


@each_output
def test_a_full_device_or_a_closed_pipe_as_the_file_is_an_error(treadle, closed_pipe, words):
    with open("/dev/full", "w") as full:
        for number, cause in [(full.fileno(), "No space left"), (closed_pipe, "Broken pipe")]:
            line = [*words, f"/dev/fd/{number}", products(8), "--random-inputs"]
            assert cause in treadle(*line, pass_fds=[number], status=1).stderr


@each_output
def test_the_graph_is_not_replaced(treadle, words):
    graph = Path(products(2))
    before = graph.read_bytes()
    Path("link").symlink_to(graph)
    done = treadle(words[0], graph, *words[1:], "link", "--random-inputs", status=1)
    assert "'link': it is the graph" in done.stderr
    assert graph.read_bytes() == before


@each_output
@pytest.mark.parametrize("given", ["--input=x=x.npy", "--inputs=x.npz"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["itself", "symbolic", "hard"])
def test_an_input_is_not_replaced(treadle, words, given, link):
    np.save("x.npy", np.eye(2))
    np.savez("x.npz", x=np.eye(2))
    output = path = Path(given.rpartition("=")[2])
    before = path.read_bytes()
    if link:
        link(path, output := "link")
    done = treadle(words[0], products(2), given, *words[1:], output, status=1)
    assert re.search("it is .*input.*; choose another path", done.stderr)
    assert path.read_bytes() == before


def test_an_input_is_not_lost_through_a_descriptor(treadle):
    np.save("x.npy", np.eye(2))
    before = Path("x.npy").read_bytes()
    with open("x.npy", "r+b") as file:
        words = ["run", products(2), "--input"]
        treadle(*words, "x=/dev/stdin", "--output", "x.npy", stdin=file, status=1)
        treadle(*words, "x=x.npy", "--trace", "/dev/stdout", stdout=file, status=1)
    assert Path("x.npy").read_bytes() == before


def test_an_output_does_not_replace_the_file_behind_another(treadle, earlier):
    with earlier.open("a") as log:
        words = ["--trace", "/dev/stdout", "--output", earlier]
        done = treadle("run", products(2), "--random-inputs", *words, stdout=log, status=1)
    assert "named for two outputs" in done.stderr


def test_a_replaced_file_keeps_its_access_list(treadle, earlier):
    # The owner may write and user 12345 may read. The group may not, though the mode says so.
    entries = [(0x01, 6, -1), (0x02, 4, 12345), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(earlier, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    treadle("run", identity(), "--input", "x=3", "--output", earlier)
    assert os.getxattr(earlier, "system.posix_acl_access") == access


def test_a_replaced_file_keeps_its_group(treadle, earlier):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user is in one group only")
    os.chown(earlier, -1, min(groups))
    treadle("run", identity(), "--input", "x=3", "--output", earlier)
    assert earlier.stat().st_gid == min(groups)


def test_two_outputs_share_a_device_but_not_a_file(treadle):
    words = ["run", products(2), "--random-inputs"]
    treadle(*words, "--output", os.devnull, "--trace", os.devnull)
    done = treadle(*words, "--output", "both", "--trace", "./both", status=1)
    assert "named for two outputs" in done.stderr
    assert not Path("both").exists()


def test_a_replaced_file_keeps_its_mode_and_its_links(treadle, earlier):
    earlier.chmod(0o640)
    Path("link.npz").symlink_to(earlier)
    treadle("run", identity(), "--input", "x=3", "--output", "link.npz")
    assert Path("link.npz").is_symlink()
    assert earlier.stat().st_mode & 0o777 == 0o640
    assert np.load(earlier)["y"] == 3


def test_a_new_file_follows_the_umask(treadle):
    treadle("run", identity(), "--input", "x=3", "--output", "new.npz", umask=0o002)
    assert os.stat("new.npz").st_mode & 0o777 == 0o664


def test_results_can_go_to_a_pipe(treadle):
    done = treadle("run", identity(), "--input", "x=3", "--output", "/dev/stdout", encoding=None)
    assert np.load(io.BytesIO(done.stdout))["y"] == 3


def test_a_link_to_a_file_that_is_yet_to_be_made_is_followed(treadle):
    Path("link.npz").symlink_to("new.npz")
    treadle("run", identity(), "--input", "x=3", "--output", "link.npz")
    assert np.load("new.npz")["y"] == 3


def test_a_log_behind_standard_output_is_appended_to_and_not_replaced(treadle, earlier):
    with earlier.open("a") as log:
        treadle("run", identity(), "--input", "x=3", "--trace", "/dev/fd/1", stdout=log)
    assert re.match(r'earlier{"traceEvents".*}\ny: float32', earlier.read_text(), re.S)


def test_a_full_pipe_that_does_not_block_is_waited_for(treadle):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)  # one page, which the list overfills
    os.set_blocking(writer, False)
    with subprocess.Popen([treadle.path, "ops"], stdout=writer) as process, open(reader) as pipe:
        os.close(writer)
        select.select([pipe], [], [], 120)
        assert pipe.read() == treadle("ops").stdout
    assert process.returncode == 0


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "ops",
        "threads --json",
        "repro list",
        "inspect graph.pbtxt --dot",
        "run graph.pbtxt --random-inputs",
        "bench graph.pbtxt --random-inputs --seconds 0.001",
        "scale graph.pbtxt --random-inputs --seconds 0.001 --max-threads 1 --csv",
    ],
)
def test_a_full_disk_or_a_closed_pipe_under_standard_output_is_an_error(
    treadle, emulator, closed_pipe, line
):
    if emulator and line.startswith("repro"):
        pytest.skip("qemu starts no second program")
    products(8)
    assert "Broken pipe" in treadle(*line.split(), stdout=closed_pipe, status=1).stderr
    with open("/dev/full", "w") as full:
        assert "No space left" in treadle(*line.split(), stdout=full, status=1).stderr
