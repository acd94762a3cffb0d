"""The commands and the code that the README and the guides show, run as a reader would."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("native")

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXCERPTS = ROOT / "docs/adding-an-op.md"
GUIDES = [page for page in PAGES if page != EXCERPTS]
FENCED = re.compile(r"^(?:<!-- needs (.*?) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)

# The command, with its measurements cut short.
QUICK_COMMAND = """
case "$*" in
  *--seconds* | *--quick*) ;;
  "bench "* | "scale "*) set -- "$@" --seconds 0.001 ;;
  "repro "*) set -- "$@" --quick ;;
esac
exec {} "$@"
"""

SRUN = """
case $1 in --ntasks=1) shift; tasks=0 ;; *) tasks="0 1" ;; esac
for task in $tasks; do SLURM_PROCID=$task "$@"; done
"""


class Block(NamedTuple):
    needs: str
    language: str
    code: str


def blocks_of(page, *languages):
    blocks = [Block(*found) for found in FENCED.findall(page.read_text())]
    return [block for block in blocks if not languages or block.language in languages]


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(treadle, build, monkeypatch):
    """Makes the test's folder look like a built checkout, with the commands on the path."""
    for folder in ["examples", "tests", "tools"]:
        Path(folder).symlink_to(ROOT / folder)
    programs = Path("build/bin").resolve()
    programs.mkdir(parents=True)
    for name, script in {
        "treadle": QUICK_COMMAND.format(shlex.quote(str(treadle.path))),
        "python": f'exec {shlex.quote(sys.executable)} -B "$@"',
        "srun": SRUN,
    }.items():
        (programs / name).write_text(f"#!/bin/sh -e\n{script}")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("OMP_THREAD_LIMIT", "2")  # or `scale` would take longer on a larger machine

    shutil.copy(ROOT / "examples/demo/shapes.pb", "model.pb")
    for task in range(2):
        np.savez(f"part{task}.npz", images=np.load(ROOT / "examples/demo/images.npy"))


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize(
    ("page", "needs"),
    [
        pytest.param(page, needs, id=f"{page.stem}-{needs or 'plain'}")
        for page in GUIDES
        for needs in ["", "tensorflow"]
        if any(block.needs == needs for block in blocks_of(page, "sh", "python"))
    ],
)
def test_the_commands_and_the_python_run(build, page, needs):
    if needs and importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    blocks = [block for block in blocks_of(page, "sh", "python") if block.needs in ("", needs)]
    has_python = any(block.language == "python" or "python " in block.code for block in blocks)
    if has_python and not list(build.glob("python/treadle/_native*.so")):
        pytest.skip("this build has no Python package")
    script = ["import subprocess"]
    for _, language, code in blocks:
        shell = f"subprocess.run(['sh', '-exc', {code!r}], check=True)"
        script.append(code if language == "python" else shell)
    Path("page.py").write_text("\n".join(script))
    run("python", "page.py")


@pytest.mark.usefixtures("checkout")
def test_the_cpp_builds_against_the_installed_package_and_runs(build, cmake_cache):
    """As one program, with a scope for each page, since most of the time goes to the headers."""
    scopes = ["".join(block.code for block in blocks_of(page, "cpp")) for page in GUIDES]
    body = "".join(f"{{\n{scope}}}\n" for scope in scopes if scope)
    include = re.compile(r"^#include.*\n", re.M)
    source = f"{''.join(include.findall(body))}int main() {{\n{include.sub('', body)}}}\n"
    Path("my_program.cc").write_text(source)
    pages = [ROOT / "docs/cpp.md", ROOT / "docs/threads.md"]
    Path("CMakeLists.txt").write_text("".join(blocks_of(page, "cmake")[0].code for page in pages))

    cmake, prefix = cmake_cache["CMAKE_COMMAND"], Path("installed").resolve()
    run(cmake, "--install", build, "--prefix", prefix)
    same = ["CMAKE_CXX_COMPILER", "CMAKE_GENERATOR", "CMAKE_MAKE_PROGRAM", "TBB_DIR"]
    settings = [f"-D{key}={cmake_cache[key]}" for key in same]
    run(cmake, "-B", "program", f"-DCMAKE_PREFIX_PATH={prefix}", *settings)
    run(cmake, "--build", "program")
    run("program/my_program")


@pytest.mark.usefixtures("checkout")
def test_the_c_builds_with_its_pages_command_and_runs(build, cmake_cache, monkeypatch):
    if shutil.which("pkg-config") is None:
        pytest.skip("pkg-config is not installed")
    page, prefix = ROOT / "docs/c.md", Path("installed").resolve()
    run(cmake_cache["CMAKE_COMMAND"], "--install", build, "--prefix", prefix)
    monkeypatch.setenv(
        "PKG_CONFIG_PATH", f"{prefix}/{cmake_cache['CMAKE_INSTALL_LIBDIR']}/pkgconfig"
    )
    (block,) = (block for guide in GUIDES for block in blocks_of(guide, "c"))
    Path("my_program.c").write_text(block.code)
    run("sh", "-c", re.search(r"^    (cc .*)", page.read_text(), re.M)[1])
    run("treadle", "run", "tests/models/module", "--input", "x=[[1,2,3]]", "--output", "y.npy")
    np.testing.assert_allclose(np.loadtxt([run("./a.out")]), np.load("y.npy")[0], rtol=1e-5)


def test_the_excerpts_are_those_of_the_source():
    def bare(code):
        return re.sub(r"//.*|\s", "", code)

    files = [*ROOT.glob("kernels/ops/*.cc"), *ROOT.glob("tests/kernels/ops/*.cc")]
    source = bare("".join(file.read_text() for file in files))
    for block in blocks_of(EXCERPTS):
        for paragraph in block.code.split("\n\n"):
            assert bare(paragraph) in source, paragraph


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_no_example_escapes_these_tests(page):
    for needs, language, _ in blocks_of(page):
        assert language in ("sh", "python", "c", "cpp", "cmake")
        assert needs in ("", "tensorflow", "a cluster")
    for line in re.findall(
        r"^    (?:build/bin/)?treadle .*", FENCED.sub("", page.read_text()), re.M
    ):
        assert re.search(r"[\[|]|--version$|--device cuda", line), "it is no synopsis, so fence it"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_and_every_command_of_tools_dev_exists(page):
    text = page.read_text()
    prose = re.sub(r"`.*?`", "", FENCED.sub("", text))
    for path, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
    commands = re.findall(r"^  ([a-z-]+)", run(ROOT / "tools/dev", "--help"), re.M)
    assert set(re.findall(r"tools/dev ([a-z][a-z-]*)", text)) <= set(commands)


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
