"""tools/dev compare, as far as it goes without the peers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import text_graphs

from tools.compare import isa, report
from tools.compare.__main__ import who_is_held
from tools.compare.entrants import ENTRANTS
from tools.compare.expected import Expected, sample
from tools.compare.rows import RowError, row_of_line
from tools.compare.runner import Outcome


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """One case, y = x, whose run `wrong` expects something else."""
    (tmp_path / "copy").mkdir()
    monkeypatch.chdir(tmp_path / "copy")
    x = np.arange(6, dtype="float32").reshape(2, 3)
    np.savez("arrays.npz", x=x, **{"right.0": x.ravel(), "wrong.0": x.ravel() + 0.01})
    run = {"feeds": {"x": {"stored": "x"}}, "fetches": ["y"], "shapes": [[2, 3]]}
    runs = [{"name": name, **run} for name in ("right", "wrong")]
    with open("case.json", "w") as file:
        json.dump({"graph": text_graphs.identity(), "runs": runs}, file)
    return tmp_path


@pytest.fixture
def compare(cases, root, build, native):
    """Races Treadle alone on these lines. Gives the process and the first row's figures."""

    def run(lines, *words, package=build / "python"):
        (cases / "rows.txt").write_text(lines)
        words = [cases / "rows.txt", "--output", cases / "out", "--threads", "1", *words]
        words += ["--engines", "treadle", "--rounds", "3", "--seconds", "0.001"]
        done = subprocess.run(
            [sys.executable, "-m", "tools.compare", *words],
            env=os.environ | {"PYTHONPATH": f"{root}:{package}"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (cases / "out.json").exists(), done.stderr
        return done, json.loads((cases / "out.json").read_text())["rows"][0]["threads"]["1"]

    return run


def test_times_a_right_result_and_marks_a_wrong_one(compare, cases):
    done, heat = compare("copy:right  # a comment\n\ncopy:wrong\n", "--loads", "2")
    assert done.returncode == 1, done.stderr
    assert "copy:wrong, treadle (original): wrong: run: y: error" in done.stdout
    right = heat["engines"]["treadle"]["forms"]["original"]
    assert (len(right["rounds_us"]), len(right["loads_ms"])) == (3, 2)
    assert right["memory_mb"] > 0
    size = (cases / "copy" / text_graphs.identity()).stat().st_size
    assert heat["peak_over_file"] == pytest.approx(heat["peak_mb"] * 2**20 / size)


def test_bfloat16_is_timed_and_its_error_given_though_over_the_tolerance(compare, cases):
    (package := cases / "package/treadle").mkdir(parents=True)
    (package / "__main__.py").write_text("""print('{"peak_rss_mb": 1}')""")
    (package / "__init__.py").write_text(
        "__version__, set_num_threads = '0', int\n"
        "class Session:\n"
        "    def __init__(self, path, precision='float32'):\n"
        "        self.prepare = lambda *_: self\n"
        "        self.bind = lambda x: lambda: [x + {'float32': 0, 'bfloat16': 1}[precision]]"
    )
    done, heat = compare("copy:right", "--bfloat16", "--loads", "1", package=package.parent)
    assert done.returncode == 0, done.stdout
    assert heat["bfloat16_error"] == pytest.approx(1 / 5)
    assert "bfloat16's speedup" in done.stdout
    assert "speedup" not in heat


def test_without_a_trap_only_an_engine_with_a_switch_is_held(monkeypatch):
    monkeypatch.setattr(isa, "cpu_has", lambda flag: False)
    assert ENTRANTS["treadle"].environment("avx2") == {"TREADLE_ISA": "avx2"}
    assert ENTRANTS["treadle"].environment("avx2_zen") == {"TREADLE_ISA": "avx2_zen"}
    assert ENTRANTS["openvino"].environment("avx2_zen") == {"ONEDNN_MAX_CPU_ISA": "avx2"}
    assert ENTRANTS["treadle"].environment(None) == ENTRANTS["litert"].environment("avx2") == {}
    said = who_is_held("avx2", ["treadle", "litert", "openvino"])
    assert said.startswith("held to avx2: treadle, openvino; cannot be held: litert")


def test_a_held_process_finds_no_avx512(build, native):
    library = build / "tools/compare" / isa.HIDE_AVX512.name
    if not (isa.cpu_has("avx512f") and isa.cpu_has("cpuid_fault") and library.exists()):
        pytest.skip("it needs AVX-512, a CPU that can trap CPUID, and a build with the benchmarks")
    assert "LD_PRELOAD" in ENTRANTS["litert"].environment("avx2")
    ask = "import numpy._core._multiarray_umath as m; print(*map(m.__cpu_features__.get, NAMES))"

    def features(**variables):
        words = [sys.executable, "-c", f"NAMES = 'AVX2', 'AVX512F'; {ask}"]
        return subprocess.check_output(words, env=os.environ | variables, text=True).split()

    assert features() == ["True", "True"]
    assert features(LD_PRELOAD=str(library)) == ["True", "False"]


def test_a_range_of_batches_gives_each_size_once(cases):
    job = row_of_line("copy:right batch=1-9", [cases]).ours
    sizes = [len(feeds["x"]) for feeds in job.calls]
    assert sorted(sizes) == list(range(1, 10)) != sizes
    assert job.expected is None


def test_a_case_is_taken_from_the_first_folder_that_has_it(cases):
    assert row_of_line("copy:right", [cases / "none", cases]).ours.graph.parent == cases / "copy"


@pytest.mark.parametrize(
    "line", ["other:right", "copy:other", "copy:right batch=3-1", "copy:right size=1"]
)
def test_refuses_a_faulty_line(cases, line):
    with pytest.raises(RowError):
        row_of_line(line, [cases])


def test_a_result_must_match_in_type_shape_and_value():
    values = np.linspace(1, 2, 10_000, dtype="float32")
    expected = Expected(sample(values), values.shape)
    assert expected.fault(values * np.float32(1.0001)) is None
    for result in values * np.float32(1.001), values * np.nan, values[1:], values.astype(float):
        assert expected.fault(result)


def form(*rounds_us, status="ok", load_ms=1, memory_mb=1):
    return Outcome(status, rounds_us=list(rounds_us), loads_ms=[load_ms], memory_mb=memory_mb)


def test_only_correct_peers_count():
    def heat(ours, fast, lean):
        return {
            "treadle": {"original": form(ours, memory_mb=5)},
            "fast": {"original": form(fast, memory_mb=100)},
            "lean": {"original": form(lean, memory_mb=10)},
            "cheat": {"original": form(0.1, status="wrong")},
        }

    rows = [
        report.judge_row("a", "list", {1: heat(1, 8, 9), 2: heat(2, 8, 9)}),
        report.judge_row("b", "list", {1: heat(4, 2, 9), 2: heat(2, 2, 9)}),
    ]
    summary = report.summaries(rows)["list"]
    assert rows[0]["threads"]["1"]["speedup"] == 8
    assert summary["1"]["geometric_mean"] == pytest.approx((4 * 0.5) ** 0.5)  # 8 counts as 4
    assert summary["1"]["worst_speedup"] == {"value": 0.5, "row": "b"}
    assert summary["1"]["worst_memory_ratio"]["value"] == 0.5
    assert summary["2"]["worst_over_one_thread"] == {"value": 2, "row": "a"}


def test_a_peer_counts_with_its_best_correct_form_for_each_figure():
    forms = {
        "loop": form(9, load_ms=2),
        "fused": form(3, load_ms=8),
        "broken": form(1, status="wrong", load_ms=1),
    }
    heat = report.judge_heat({"treadle": {"original": form(2, load_ms=6)}, "peer": forms})
    assert (heat["fastest_peer"], heat["speedup"], heat["load_ratio"]) == ("peer (fused)", 1.5, 3)


def test_a_machine_that_slows_down_within_a_round_does_not_decide_the_row():
    heat = {"treadle": {"original": form(2, 3, 3)}, "peer": {"original": form(2.2, 2.2, 3.3)}}
    assert report.judge_heat(heat)["speedup"] == pytest.approx(1.1)
