import subprocess
import sys

import pytest

from gpu_topsig.backend.bits import without_lowest

pytestmark = pytest.mark.slow

PROGRAM = """
from gpu_topsig.backend.kernels import kernel
from middle import doubled

@kernel
def answer():
    return doubled()

print(answer())
"""
MIDDLE = """
from gpu_topsig.backend.kernels import step
from innermost import number

@step
def doubled():
    return 2 * number()
"""
INNERMOST = """
from gpu_topsig.backend.kernels import step

@step
def number():
    return {number}
"""


def test_editing_a_step_two_imports_away_compiles_the_kernel_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "middle.py").write_text(MIDDLE)
    for number in (1, 21):
        (tmp_path / "innermost.py").write_text(INNERMOST.format(number=number))
        printed = subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True)
        assert int(printed) == 2 * number


def test_calling_a_step_from_python_is_an_error_rather_than_a_crash():
    with pytest.raises(TypeError, match="without_lowest is a step"):
        without_lowest(6)
