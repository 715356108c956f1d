"""Processes that have no home and can write nothing, and the kernels that they load."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide import jit, warm_up
from fsm_guide.cli.app import app

# Permission bits do not stop root, so the interpreter itself refuses every write.
READ_ONLY = """
import os, sys
def refuse_writes(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write and not isinstance(arguments[0], int)) or event in ("os.mkdir", "sqlite3.connect"):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse_writes)
"""

MAIN_JOB = """
import gc, warnings
import fsm_guide as fg
from fsm_guide import jit
def kernels():
    found = [o for o in gc.get_objects() if type(o).__name__ == "CPUDispatcher"]
    return {k.py_func.__qualname__: len(k.overloads) for k in found if type(k._cache) is jit._Cache}
assert not any(kernels().values())
assert not {"torch", "transformers", "distributed"} & sys.modules.keys()

import numpy as np, forgery, naive, random
from fsm_guide.warm_up import warm_up
with jit.on_kernel_compile(lambda: os._exit(9)), warnings.catch_warnings(record=True) as caught:
    warm_up()
    warmed = kernels()
    assert all(warmed.values()), warmed
    vocabulary = forgery.vocabulary()
    for constraint in [*forgery.constraints().values(), fg.JsonSchema({"format": "uri"})]:
        forgery.exercise(fg.compile(constraint, vocabulary), random.Random(0))
    bundle = fg.Bundle(sys.argv[1], vocabulary)
    assert naive.accepts(bundle["regex"], "ab12")
    forgery.exercise(bundle["schema"], random.Random(0))
    fg.apply_bitmask(np.zeros((2, 9, 300), np.float32)[:, -1], fg.allocate_bitmask(2, 300))
    assert kernels() == warmed
assert len(caught) == 1 and "cache" in str(caught[0].message), caught
"""


def python(script, *arguments, cwd, **variables):
    kept = {k: v for k, v in os.environ.items() if k not in ("FSM_GUIDE_CACHE", "XDG_CACHE_HOME")}
    command = [sys.executable, "-B", "-c", script, *arguments]
    return subprocess.check_output(command, cwd=cwd, env=kept | variables, text=True)


def test_after_a_warm_up_a_read_only_process_compiles_no_kernel(tmp_path):
    assert CliRunner().invoke(app, ["warm-up"]).exit_code == 0
    bundle = Path(__file__).parent / "samples" / "v1.bundle"
    python(READ_ONLY + MAIN_JOB, bundle, cwd=Path(__file__).parent, HOME=str(tmp_path / "absent"))


def test_a_warm_up_that_can_store_nothing_says_so(monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(os, "makedirs", refuse)
    assert not warm_up.can_store()
    run = CliRunner().invoke(app, ["warm-up"])
    assert run.exit_code == 1 and "NUMBA_CACHE_DIR" in run.stderr


def test_a_changed_constant_is_never_served_stale_even_where_nothing_is_writable(tmp_path):
    package = tmp_path / fg.__name__
    package.mkdir()
    shutil.copy(jit.__file__, package)
    (package / "__init__.py").touch()
    (package / "add.py").write_text(
        "from fsm_guide.constant import N\nfrom fsm_guide.jit import kernel\n"
        "@kernel\ndef add(x): return x + N\n"
    )
    script = "from fsm_guide.add import add; print(add(10))"
    (package / "constant.py").write_text("N = 1")
    assert python(script, cwd=tmp_path) == "11\n"
    (package / "constant.py").write_text("N = 2")
    assert python(READ_ONLY + script, cwd=tmp_path) == "12\n"
