"""The kernel cache, as a new process meets it."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from hyperfit_ros.kernel_cache import source_digest

ROOT = Path(__file__).parents[1]
PROGRAM = """
import sys
from hyperfit_ros.jit import kernel

@kernel
def double(x):
    return 2 * x

results = [double(eval(word)) for word in sys.argv[1:]]
print(*results, 'compiled' if double.stats.cache_misses else 'loaded')
"""


@pytest.fixture
def start(tmp_path):
    """Run a program with one tiny kernel, and return its output and its warnings."""
    (tmp_path / 'program.py').write_text(PROGRAM)

    def run(*numbers, largest_file=None):
        def limit_files():
            if largest_file is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        result = subprocess.run(
            [sys.executable, '-B', tmp_path / 'program.py', *map(str, numbers)],
            env={**os.environ, 'NUMBA_CACHE_DIR': str(tmp_path / 'cache'), 'PYTHONPATH': str(ROOT)},
            preexec_fn=limit_files,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip(), result.stderr

    return run


def zero_machine_code(data):
    start = data.index(b'\x7fELF') + 16
    return data[:start] + bytes(500) + data[start + 500 :]


DAMAGE = {
    'all emptied': ('*.nb?', lambda data: b''),
    'index cut short': ('*.nbi', lambda data: data[: len(data) // 2]),
    'data cut short': ('*.nbc', lambda data: data[: len(data) // 2]),
    'machine code overwritten': ('*.nbc', zero_machine_code),
}


@pytest.mark.parametrize(('pattern', 'damage'), DAMAGE.values(), ids=list(DAMAGE))
def test_damaged_files_are_compiled_again_and_replaced(start, tmp_path, pattern, damage):
    assert start(2) == ('4 compiled', '')
    for path in tmp_path.rglob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert start(2) == ('4 compiled', '')
    assert start(2) == ('4 loaded', '')


def test_full_disk_gives_one_warning_that_names_the_folder(start, tmp_path):
    output, warnings = start(2, 0.25, largest_file=0)
    assert output == '4 0.5 compiled'
    assert warnings.count(f'cannot be saved in {tmp_path / "cache"}') == 1
    assert start(2) == ('4 compiled', '')
    assert start(2, largest_file=0) == ('4 loaded', '')


def test_index_that_points_to_another_signatures_code_is_not_trusted(start, tmp_path):
    start(2)
    (data,) = tmp_path.rglob('*.nbc')
    for_integers = data.read_bytes()
    next(tmp_path.rglob('*.nbi')).unlink()
    start(0.25)
    data.write_bytes(for_integers)
    assert start(0.25) == ('0.5 compiled', '')


def test_folder_that_cannot_be_made_is_not_replaced_by_another(start, tmp_path):
    (tmp_path / 'cache').write_text('a file is in the way')
    output, warnings = start(2)
    assert output == '4 compiled' and 'set NUMBA_CACHE_DIR' in warnings
    assert not list(tmp_path.rglob('*.nbi'))


@pytest.mark.parametrize(
    ('name', 'source', 'covered'),
    [
        ('jit.py', 'import numba', True),
        ('sensors/rays.py', 'from hyperfit_ros.jit import kernel', True),
        ('tracking/detection/seeds.py', 'import hyperfit_ros.jit', True),
        ('fitting/em.py', 'from hyperfit_ros import errors, jit', True),
        ('fitting/em.py', 'from hyperfit_ros import (\n    errors,\n    jit,\n)', True),
        ('fitting/em.py', 'from ..jit import subkernel', True),
        ('cli/plots.py', 'from hyperfit_ros import errors\njitter = 1', False),
    ],
)
def test_digest_covers_the_files_that_import_jit(tmp_path, name, source, covered):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    before = source_digest(tmp_path)
    path.write_text(source + '\nSTEPS = 3')
    assert (source_digest(tmp_path) != before) == covered


def test_loading_does_not_set_up_the_compiler(start):
    compiler = '"numba.np.arraymath" in sys.modules'
    assert start('1', f'int({compiler})')[0] == '2 2 compiled'
    assert start('1', f'int({compiler})')[0] == '2 0 loaded'
