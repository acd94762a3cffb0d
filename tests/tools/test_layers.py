"""Lint refuses an include that goes against the order of the folders."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("runtime/execute/a.cc", "runtime/plan/plan.h", True),
        ("runtime/plan/a.cc", "runtime/execute/executor.h", False),
        ("graph/ir/a.h", "kernels/work/work.h", False),
        ("kernels/ops/a.cc", "kernels/cpu/base/kernel.h", False),
        ("kernels/cpu/move/a.cc", "kernels/ops/lowering/map.h", False),
        ("kernels/cpu/conv/a.cc", "kernels/cpu/conv/direct/tiling.h", True),
        ("kernels/cpu/conv/direct/a.cc", "kernels/cpu/conv/guard/shortcut.h", False),
        ("kernels/loose.cc", "graph/base/fail.h", False),
        ("cuda/a.cc", "kernels/work/work.h", True),
        ("cuda/a.cc", "kernels/simd/pool.h", False),
        ("tools/cli/a.cc", "runtime/api/session_core.h", False),
    ],
)
def test_an_include_is_judged_by_the_two_folders(root, tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    command = [sys.executable, root / "tools/layers.py", source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == (0 if allowed else 1)
    assert (source in done.stderr) != allowed
