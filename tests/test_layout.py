"""Rules of the source that `lint-imports` cannot see."""

import ast
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import fsm_guide as fg
from fsm_guide._util.sources import sources_of

TREES = {name: ast.parse(text) for name, text in sources_of("fsm_guide").items()}
ON_TOP = ("fsm_guide.cli", "fsm_guide.integrations", "fsm_guide.__")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def package_of(module):
    """A module at the top is a package of its own."""
    return module if module.count(".") == 1 else module.rpartition(".")[0]


def test_no_private_name_is_imported():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    ours = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith("fsm_guide")]
    assert [each.name for node in ours for each in node.names if is_private(each.name)] == []


def test_no_private_attribute_crosses_a_package():
    homes, uses = defaultdict(set, _model={"fsm_guide.integrations"}), []  # A Llama has one too.
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                homes[node.name].add(package_of(module))
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                homes[node.id].add(package_of(module))
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                if isinstance(node.ctx, ast.Store):
                    homes[node.attr].add(package_of(module))
                if ast.unparse(node.value) not in ("self", "cls", "super()"):
                    uses.append((node.attr, module))
    strays = [(a, module) for a, module in uses if homes[a] and package_of(module) not in homes[a]]
    assert strays == []


def test_only_the_top_layers_use_the_public_names():
    """Any other import of them would run upwards, through `fsm_guide/__init__.py`."""
    for module, tree in TREES.items():
        for node in ast.walk(tree) if not module.startswith(ON_TOP) else ():
            if isinstance(node, ast.Import):
                assert "fsm_guide" not in [each.name for each in node.names], module
            elif isinstance(node, ast.ImportFrom) and node.module == "fsm_guide":
                assert not {each.name for each in node.names} & {*fg.__all__}, module


def test_the_stub_names_the_home_of_each_export():
    stub = ast.parse(Path(fg.__file__).with_suffix(".pyi").read_text())
    seen = {each.asname: f"fsm_guide.{node.module}" for node in stub.body for each in node.names}
    assert seen == {name: getattr(fg, name).__module__ for name in fg.__all__}
    assert {name for name in vars(fg.errors) if name[0].isupper()} <= seen.keys()


def test_importing_the_package_loads_no_other_package():
    script = (
        "import sys, threading, typing; before = {*sys.modules}; import fsm_guide; "
        "print(*{name.partition('.')[0] for name in sys.modules.keys() - before})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "fsm_guide\n"
