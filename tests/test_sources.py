"""The cache's key follows every file of the package, wherever it lies."""

import shutil
import subprocess
import sys
from pathlib import Path

import fsm_guide as fg
from fsm_guide._util.sources import sources_of

PACKAGE = Path(fg.__file__).parent


def test_every_file_is_read():
    assert sorted(sources_of("fsm_guide").values()) == sorted(
        path.read_bytes() for path in PACKAGE.rglob("*.py")
    )


def test_a_new_folder_an_edit_and_a_move_each_change_the_compilers_version(tmp_path):
    copy = tmp_path / "fsm_guide"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    script = "from fsm_guide.storage.cached import compiler_version as v; print(v())"

    def version():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    versions = [version(), version()]
    (copy / "new").mkdir()
    for text in ("N = 1", "N = 2"):
        (copy / "new" / "stage.py").write_text(text)
        versions.append(version())
    (copy / "new" / "stage.py").rename(copy / "stage.py")
    assert versions[0] == versions[1] and len({*versions, version()}) == 4
