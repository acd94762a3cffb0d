"""Help, the version, and wrong usage."""

import re
import shlex

import pytest

SUBCOMMANDS = ["run", "bench", "inspect", "scale", "repro", "threads", "ops", "completion"]


@pytest.mark.parametrize("words", [[], *([name] for name in SUBCOMMANDS)], ids=str)
def test_help_shows_an_example(treadle, words):
    text = treadle(*words, "--help").stdout
    assert re.search(rf"Examples?:\s+.*{shlex.join(['treadle', *words])}", text)


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_the_manual_has_every_option(treadle, root, name):
    manual = (root / "docs" / "command.md").read_text()
    options = set(re.findall(r"^ +(--[a-z-]+)", treadle(name, "--help").stdout, re.M))
    assert options or name == "completion"
    assert options <= set(re.findall(r"--[a-z-]+", manual))


def test_the_version_names_the_instruction_set(treadle):
    text = treadle("--version").stdout
    assert re.fullmatch(r"treadle \d+\.\d+\.\d+ \((avx(512|2)(_zen)?|sse4|neon)\)\n", text)


@pytest.mark.parametrize("cap", ["avx512", "avx2"])
def test_a_plain_cap_never_gives_zens_kernels(treadle, monkeypatch, cap):
    monkeypatch.setenv("TREADLE_ISA", cap)
    assert "zen" not in treadle("--version").stdout


def test_an_unknown_instruction_set_is_a_fault(treadle, monkeypatch):
    monkeypatch.setenv("TREADLE_ISA", "mmx")
    assert "mmx" in treadle("--version", status=1).stderr


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("", "inspect"),
        ("rnu g.pb", "rnu"),
        ("run", "GRAPH"),
        ("run g.pb h.pb", "h.pb"),
        ("run g.pb --fecth y", "--fecth"),
        ("run g.pb --fetch", "--fetch"),
        ("run g.pb --input x.npy", "NAME="),
        ("run g.pb --threads 0", "--threads"),
        ("run g.pb --threads two", "two"),
        ("run g.pb --threads 99999999999", "--threads"),
        ("run g.pb --intra-op -1", "--intra-op"),
        ("run g.pb --device tpu", "tpu"),
        ("run g.pb --device cuda:K", "cuda:K"),
        ("run g.pb --precision cuda:0", "cuda:0"),
        ("run g.pb --memory-limit 3parsecs", "3parsecs"),
        ("run g.pb --memory-limit 1e99", "1e99"),
        ("run g.pb --timeout nan", "--timeout"),
        ("run g.pb --batch 4", "--random-inputs"),
        ("run g.pb --random-inputs --shape x=1,-3", "--shape"),
        ("bench g.pb --seconds -1", "--seconds"),
        ("scale --mode both", "both"),
        ("scale --work fft", "fft"),
        ("scale g.pb --work conv3d", "--work"),
        ("scale --random-inputs", "GRAPH"),
        ("scale --max-threads 0", "--max-threads"),
        ("scale --max-threads 99999", "--max-threads"),
        ("scale --json --csv", "--csv"),
        ("inspect g.pb --json --dot", "--dot"),
    ],
)
def test_wrong_usage_exits_2_and_says_what_is_wrong(treadle, line, mention):
    done = treadle(*line.split(), status=2)
    assert mention in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("rnu g.pb", "run"),
        ("insepct", "inspect"),
        ("benchmark g.pb", None),
        ("comp bash", "completion"),
        ("--verison", "--version"),
        ("run g.pb --fecth y", "--fetch"),
        ("run g.pb --thread=2", "--threads"),
        ("run g.pb --mem 1G", "--memory-limit"),
        ("run g.pb --batch 3 --random_inputs", "--random-inputs"),
        ("run --hlep", "--help"),
        ("run g.pb --seconds 1", None),
        ("run g.pb --device cdua", "cuda"),
        ("run g.pb --precision bflaot16", "bfloat16"),
        ("scale --mode interop", "inter-op"),
        ("repro thread_limit", "thread-limit"),
        ("completion fish", None),
    ],
)
def test_a_misspelt_name_gets_a_suggestion_only_if_one_is_close(treadle, line, meant):
    found = re.search(r"did you mean '(.*)'\?", treadle(*line.split(), status=2).stderr)
    assert (found and found[1]) == meant
