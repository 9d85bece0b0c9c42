"""Machine code on disk is used only while all the sources that went into it are unchanged."""

import os
import shutil
import subprocess
import sys

import pytest

from eitbayes import compiled

# The kernel takes a function from one module, which takes a constant from another.
SOURCES = {
    "__init__.py": "",
    "constants/__init__.py": "",
    "constants/sizes.py": "FACTOR = 2",
    "unrelated.py": "from eitbayes.kernel import kernel",
    "helper.py": """
from eitbayes.compiled import inlined
from eitbayes.constants import (
    sizes,
)

@inlined
def scaled(number):
    return sizes.FACTOR * number
""",
    "kernel.py": """
from eitbayes.compiled import compiled
from eitbayes.helper import scaled

@compiled
def kernel(number):
    return scaled(number)
""",
}
CALL = "from eitbayes.unrelated import kernel; print(kernel(10), len(kernel.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A small package with the real compiled.py."""
    for name, text in SOURCES.items():
        (file := tmp_path / "eitbayes" / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
    shutil.copy(compiled.__file__, tmp_path / "eitbayes")
    return tmp_path / "eitbayes"


def call(package, cache="", first=""):
    """The kernel's answer in a new process, and whether its machine code came from the disk."""
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", first + CALL],
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
    )
    return tuple(map(int, printed.split()))


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_only_a_change_to_an_imported_file_compiles_again(package):
    assert call(package) == (20, False)
    edit(package / "unrelated.py", "import kernel", "import kernel  # changed")
    assert call(package) == (20, True)
    edit(package / "helper.py", "*", "+")
    assert call(package) == (12, False)


def test_a_changed_constant_is_noticed_in_a_cache_folder_that_the_user_chose(package):
    assert call(package, "kept") == (20, False)
    assert list((package.parent / "kept").rglob("*.nbc"))
    edit(package / "constants" / "sizes.py", "2", "3")
    assert call(package, "kept") == (30, False)


def test_a_full_disk_neither_stops_the_code_nor_brings_back_the_old(package):
    pytest.importorskip("resource")
    assert call(package) == (20, False)
    edit(package / "constants" / "sizes.py", "2", "3")
    # The cache's index fits in this many bytes, and the machine code does not.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); "
    assert call(package, first=limit) == (30, False)
    assert call(package) == (30, False)
