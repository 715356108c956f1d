"""Finding, compiling, storing and loading machine code. A toy package keeps the compiles short."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.native import files, library, processors

TESTS = Path(__file__).parents[1]
KERNELS = """
from fsm_guide.native.kernel import KernelArgs, Words, entry
from toy.constant import N

class Work(KernelArgs):
    words: Words

@entry
def add(work: Work, at: int) -> int:
    return work.words[at] + N
"""
CONSTANT = "\nfrom fsm_guide.native.kernel import inline\nN = {}\n"
ADD = """
import sys, numpy as np
from toy.kernels import Work, add
print(add(Work(words=np.array([10, 20], np.int32)[:1]), {}))
assert "numba" not in sys.modules
"""
# Permission bits do not stop root, so the interpreter itself refuses every write.
READ_ONLY = """
import os, sys
def refuse_writes(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write and not isinstance(arguments[0], int)) or event in ("os.mkdir", "sqlite3.connect"):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse_writes)
"""


def python(script, *arguments, cwd, **variables):
    kept = {k: v for k, v in os.environ.items() if k not in ("FSM_GUIDE_CACHE", "XDG_CACHE_HOME")}
    command = [sys.executable, "-B", "-c", script, *arguments]
    options = {"capture_output": True, "text": True, "timeout": 300}
    return subprocess.run(command, cwd=cwd, env=kept | variables, **options)


class Toy:
    """A package with one kernel, and a cache that holds it and those of fsm_guide."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache" / "fsm_guide"

    def run(self, script=None, **variables):
        variables = {"NUMBA_CACHE_DIR": str(self.cache.parent), **variables}
        return python(script or ADD.format(0), cwd=self.folder, **variables)

    def stored(self):
        return sorted(self.cache.glob("toy-*"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("toy"))
    (toy.folder / "toy").mkdir()
    for name, text in {"__init__": "", "kernels": KERNELS, "constant": CONSTANT.format(1)}.items():
        (toy.folder / "toy" / f"{name}.py").write_text(text)
    library.load()
    toy.cache.mkdir(parents=True)
    shutil.copy(next(filter(os.path.exists, files._paths("fsm_guide"))), toy.cache)
    first = toy.run()
    assert first.stdout == "11\n" and "Compiling the kernels of toy" in first.stderr, first.stderr
    return toy


@pytest.fixture
def toy(built, tmp_path):
    shutil.copytree(built.folder, tmp_path, dirs_exist_ok=True)
    return Toy(tmp_path)


def test_a_second_process_compiles_nothing_and_says_nothing(toy):
    run = toy.run()
    assert (run.stdout, run.stderr, run.returncode) == ("11\n", "", 0)


def test_a_changed_constant_is_never_served_stale_even_where_nothing_is_writable(toy):
    (toy.folder / "toy" / "constant.py").write_text(CONSTANT.format(2))
    run = toy.run(READ_ONLY + ADD.format(0))
    assert run.stdout == "12\n" and run.stderr.count("could not be stored") == 1


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "renamed"])
def test_a_damaged_file_is_not_loaded(toy, damage, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(toy.cache.parent))
    (path,) = toy.cache.glob("fsm_guide-*")
    data, other = path.read_bytes(), toy.stored()[0].read_bytes()
    flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
    monkeypatch.setattr(files, "_SHIPPED", str(toy.folder))
    path.write_bytes({"cut": data[:-9], "flipped": flipped, "empty": b"", "renamed": other}[damage])
    assert files.find("fsm_guide") is None


def test_a_damaged_file_is_replaced(toy):
    (path,) = toy.stored()
    path.write_bytes(path.read_bytes()[:100])
    assert toy.run().stdout == "11\n" and path.stat().st_size > 100


def test_bounds_are_checked_when_asked(toy):
    script = "from fsm_guide.native import kernel\n"  # So that only the toy has to be compiled.
    script += "kernel.address_of = lambda table: table.ctypes.data\n" + ADD.format(1)
    assert "IndexError: toy.kernels.add" in toy.run(script, NUMBA_BOUNDSCHECK="1").stderr
    assert toy.run(script, NUMBA_BOUNDSCHECK="0").stdout == "21\n"


def test_a_kernel_that_does_not_compile_is_an_error_with_the_compilers_words(toy):
    (toy.folder / "toy" / "constant.py").write_text(CONSTANT.format("'text'"))
    assert "FsmGuideError: the kernels could not be compiled" in toy.run().stderr


def test_the_name_covers_the_compiler_the_processor_and_the_checks(monkeypatch):
    def names():
        return [files._name("fsm_guide", processor, False) for processor in ("one", "another")]

    found, shipped = names(), files._name("fsm_guide", "one", True)
    assert files._version_of("numba") and files._version_of("llvmlite")
    monkeypatch.setattr(files, "_version_of", lambda tool: b"another")
    assert files._name("fsm_guide", "one", True) == shipped
    found += names()
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0" if files.checks_bounds() else "1")
    assert len({*found, *names()}) == 6


@pytest.mark.parametrize(
    ("lacking", "asked", "best"),
    [
        ("", None, "x86-64-v3"),
        ("bmi2", None, "x86-64-v2"),
        ("popcnt", None, "x86-64"),
        ("", "x86-64-v2", "x86-64-v2"),
        ("", "generic", "x86-64"),
        ("avx2", "x86-64-v3", "x86-64-v2"),
    ],
)
def test_only_code_that_the_processor_can_run_is_looked_for(monkeypatch, lacking, asked, best):
    features = " ".join(processors._X86_LEVELS.values()).split()
    monkeypatch.setattr(processors, "triple", lambda: "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(processors, "_features", lambda: {f: f != lacking for f in features})
    monkeypatch.setenv("NUMBA_CPU_NAME", asked or "")
    allowed = ["x86-64-v3", "x86-64-v2", "x86-64"]
    allowed = allowed[allowed.index(best) :]
    assert processors.usable() == allowed
    assert {Path(p).name[10:].rpartition("-")[0] for p in files._paths("fsm_guide")} == {*allowed}


def test_code_for_other_systems_calls_only_what_every_c_library_has():
    command = [
        sys.executable,
        TESTS / "native" / "cross_compile.py",
        "fsm_guide.runtime.kernels.advance",
    ]
    variables = os.environ | {"NUMBA_OPT": "0", "NUMBA_BOUNDSCHECK": "0"}
    run = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    found = json.loads(run.stdout)
    assert [each["magic"] for each in found.values()] == ["cffaedfe"] * 2 + ["7f454c46"] * 2
    for triple, each in found.items():
        allowed = {"memcpy", "memmove", "memset", *(["bzero"] if "apple" in triple else [])}
        assert each["entries"] > 1 and "memmove" in each["calls"] and {*each["calls"]} <= allowed


def test_kernel_modules_import_only_each_other_so_that_the_name_covers_them():
    sources = files.kernel_sources("fsm_guide")
    assert "fsm_guide.runtime.kernels.step" in sources and "fsm_guide.errors" not in sources
    for name, text in sources.items():
        for node in ast.walk(ast.parse("" if ".native." in name else text)):
            assert not isinstance(node, ast.Import | ast.NamedExpr), name
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fsm_guide"):
                modules = [f"{node.module}.{alias.name}" for alias in node.names]
                assert node.module in sources or sources.keys() >= {*modules}, (name, modules)


MAIN_JOB = """
import random, warnings, numpy as np, fsm_guide as fg, forgery, naive
with warnings.catch_warnings(record=True) as caught:
    vocabulary = forgery.vocabulary()
    for constraint in [*forgery.constraints().values(), fg.JsonSchema({"format": "uri"})]:
        forgery.exercise(fg.compile(constraint, vocabulary), random.Random(0))
    assert naive.accepts(fg.Bundle("samples/v1.bundle", vocabulary)["regex"], "ab12")
    fg.apply_bitmask(np.zeros((2, 9, 300), np.float32)[:, -1], fg.allocate_bitmask(2, 300))
assert len(caught) == 1 and "cache" in str(caught[0].message), caught
assert not {"numba", "torch", "transformers", "distributed"} & sys.modules.keys()
"""


def test_after_a_warm_up_a_read_only_process_compiles_no_kernel(tmp_path):
    assert CliRunner().invoke(app, ["warm-up"]).exit_code == 0
    run = python(READ_ONLY + MAIN_JOB, cwd=TESTS, HOME=str(tmp_path / "absent"))
    assert (run.returncode, run.stderr) == (0, "")


def test_a_warm_up_that_can_store_nothing_says_so(monkeypatch):
    library.load()
    monkeypatch.setattr(files, "_paths", lambda package: iter(()))
    run = CliRunner().invoke(app, ["warm-up"])
    assert run.exit_code == 1 and "NUMBA_CACHE_DIR" in run.stderr


def test_a_call_imports_only_what_it_needs():
    script = """
import sys, fsm_guide as fg
assert "numpy" not in sys.modules
vocabulary = fg.Vocabulary([None, b"a"], 0)
fg.compile(fg.Regex("a+"), vocabulary, cache=None).guide().advance(1)
print(*sys.modules)
"""
    unwanted = ("numba", "pydantic", "diskcache", "rich")
    unwanted += ("fsm_guide.schema.shapes", "fsm_guide.schema.documents", "fsm_guide.grammar")
    loaded = python(script, cwd=TESTS).stdout.split()
    assert fg.__name__ in loaded and [name for name in loaded if name.startswith(unwanted)] == []


FORK = """
import os, signal, threading, time, warnings, fsm_guide as fg
warnings.simplefilter("ignore", DeprecationWarning)
def use():
    {}
threading.Thread(target=use).start()
children = []
for _ in range({}):
    time.sleep({})
    if not (child := os.fork()):
        signal.alarm(200)
        use()
        os._exit(0)
    children.append(child)
assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_a_thread_loads_the_library_can_use_it():
    use = 'fg.compile(fg.Regex("a+"), fg.Vocabulary([None, b"a"], 0), cache=None).guide()'
    assert python(FORK.format(use, 8, 0.02), cwd=TESTS).returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_a_thread_compiles_kernels_can_use_them(toy):
    toy.stored()[0].unlink()
    script = "import toy.kernels\nfrom fsm_guide.native import library\n"
    script += FORK.format("library.load('toy')", 1, 0.5)
    assert toy.run(script).returncode == 0


def test_ctrl_c_while_kernels_compile_ends_the_compilers_and_loses_nothing(toy):
    toy.stored()[0].unlink()
    script = """
import _thread, threading, psutil, toy
from fsm_guide.native import library
threading.Timer(0.4, _thread.interrupt_main).start()
try:
    library.load("toy")
except KeyboardInterrupt:
    print(psutil.Process().children())
"""
    assert toy.run(script + ADD.format(0)).stdout == "[]\n11\n"
