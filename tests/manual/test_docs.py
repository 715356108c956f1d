"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    ROOT / "cache" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.model
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


def test_the_readmes_command_runs(tmp_path, monkeypatch, smollm2):
    monkeypatch.chdir(tmp_path)
    Path("schema.json").write_text('{"type": "boolean"}')
    (command,) = (text for text in blocks("README.md", "sh") if text.startswith("fsm-guide"))
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    assert fg.Index.load("schema.index", smollm2).constraint == fg.JsonSchema({"type": "boolean"})


def test_the_tutorials_command_bundles_its_model(tmp_path, monkeypatch, smollm2):
    monkeypatch.chdir(tmp_path)
    Path("tickets.py").write_text(blocks("docs/tutorial.md", "python")[0])
    assert (
        CliRunner().invoke(app, shlex.split(blocks("docs/tutorial.md", "sh")[-1])[1:]).exit_code
        == 0
    )
    assert fg.Bundle("app.bundle", smollm2).find(fg.JsonSchema(sys.modules["tickets"].Ticket))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in fg.__all__ if not re.search(rf"`{name}\b", reference)] == []
