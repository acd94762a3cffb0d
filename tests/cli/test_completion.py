"""Completion, in real shells at a terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from text_graphs import placeholder

pytestmark = pytest.mark.usefixtures("native")

# Each starts a shell whose Ctrl-T prints the line so far, and clears it.
SHELLS = {
    "bash": (
        ["--norc", "--noprofile", "-i"],
        r"""bind -x '"\C-t": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["--no-rcs", "-i"],
        "autoload compinit; compinit -u -D; bindkey -e; "
        'show() { zle -I; print -r -- "<<$BUFFER>>"; BUFFER= }; zle -N show; bindkey "^T" show',
    ),
}

# What is typed before a tab, and what the tab adds.
TABS = {
    "treadle insp": "ect ",
    "treadle --ver": "sion ",
    "treadle run --mem": "ory-limit ",
    "treadle run model --device a": "uto ",
    "treadle run model --precision=b": "float16 ",
    "treadle run --random-inputs model --signature tr": "ain ",
    "treadle run ~/model --signature=train --fetch l": "oss ",
    "treadle bench model --signature embed --input ": "ids=",
    "treadle run model --input x=ro": "ws.npy ",
    "treadle run ro": "ws.npy ",
    "treadle repro oo": "m-deadlock ",
    "treadle completion z": "sh ",
}


def read_until(terminal, pattern):
    text = ""
    while not (found := re.search(pattern, text)):
        assert select.select([terminal], [], [], 60)[0], text
        text += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes_commands_options_values_and_a_models_names(treadle, root, shell):
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is not installed")
    Path("model").symlink_to(root / "tests/models/module")
    Path("rows.npy").touch()
    flags, setup = SHELLS[shell]
    Path("setup").write_text(f"{setup}\nsource <(treadle completion {shell})\nPS1='ready '\n")
    path = f"{treadle.path.parent}{os.pathsep}{os.environ['PATH']}"
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", shell, *flags],
        env={"PATH": path, "HOME": os.getcwd(), "TERM": "xterm", "COLUMNS": "200"},
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
    ) as process:
        try:
            os.write(terminal, b"source ./setup\n")
            read_until(terminal, "ready ")
            for typed, added in TABS.items():
                os.write(terminal, f"{typed}\t\x14".encode())
                assert read_until(terminal, r"(?s)<<(.*)>>.*ready ")[1] == typed + added
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)


def test_every_reproducer_is_offered(treadle):
    names = [entry["name"] for entry in treadle.json("repro", "list")["reproducers"]]
    assert treadle("--complete", "repro", "").stdout.split() == [*names, "all", "list"]


def test_a_name_that_a_shell_would_act_on_is_not_offered(treadle):
    Path("g.pbtxt").write_text(placeholder("a;b") + placeholder("$(b)") + placeholder("a/b"))
    assert treadle("--complete", "run", "g.pbtxt", "--fetch", "").stdout == "a/b\n"


def test_a_model_that_cannot_be_read_offers_nothing(treadle):
    os.mkfifo("pipe")
    for model in ("absent", "pipe"):
        done = treadle("--complete", "run", model, "--fetch", "")
        assert done.stdout == done.stderr == ""
