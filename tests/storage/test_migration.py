"""What the indexes of older files allow once they are compiled again, and what that costs."""

import os
import pickle
import shutil
import threading
from pathlib import Path

import forgery
import pytest
from naive import accepts, toy_vocabulary
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide import compiler
from fsm_guide.cli.app import app
from fsm_guide.constraints.base import source_of
from fsm_guide.migration import recompiled
from fsm_guide.workers.many import Job
from fsm_guide.workers.process import Worker

SAMPLES = Path(__file__).parent.parent / "samples"
VOCABULARY = forgery.vocabulary()
PAIR = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}}
DECLARED = fg.JsonSchema(PAIR, key_order="declared")
CALL = '{"name": "f", "arguments": %s}'


def older(name="v2-extras"):
    return fg.Bundle(SAMPLES / f"{name}.bundle", VOCABULARY)


@pytest.mark.parametrize("file", ["v1-extras", "v2-extras"])
@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("schema", "%s"),
        ("tag", "%s"),
        ("tag as an answer", "%s"),
        ("tools", CALL),
        ("tools in reasoning", "]" + CALL),
    ],
)
def test_keys_stay_in_order_and_objects_stay_open(file, name, frame):
    index = older(file)[name]
    assert accepts(index, frame % '{"a": 1, "b": 2, "c": 3}')
    assert not accepts(index, frame % '{"b": 2, "a": 1}')
    assert not accepts(index, frame % '{"c": 1, "c": 1}')  # Version 1 let that through.


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("substring", "%s"),
        ("quote", '"%s"'),
        ("quote in a type", '{"a": "%s"}'),
        ("quote in a registry", '"%s"'),
        ("quote in a tool", CALL % '{"a": "%s"}'),
        ("quote in a tag", '"%s"'),
    ],
)
def test_quotes_stay_whole_words(name, frame):
    index = older()[name]
    assert accepts(index, frame % "北京大学 is") and not accepts(index, frame % "北京")


def test_data_that_looks_like_a_schema_is_left_alone():
    assert "x-substring-unit" not in older()["quote as data"].constraint.schema["const"]


@pytest.mark.parametrize(
    ("file", "name", "text"),
    [
        ("v2-extras", "misspelt", '"ab"'),
        ("v2-extras", "misspelt and negated", "1"),
        ("v2-extras", "misspelt and impossible", '"abc"'),
        ("v2-extras", "misspelt and malformed", '"abc"'),
        ("v2-extras", "own defs", "1"),
        ("v2-extras", "deferred", "[1, 2]"),
        ("v2-extras", "raised limits", "a"),
        ("v1-extras", "unknown field", f"<tool_call>\n{CALL % '{}'}\n</tool_call>"),
        ("v1-extras", "two schemas", f"<tool_call>\n{CALL % '{}'}\n</tool_call>"),
    ],
)
def test_what_once_compiled_still_does(file, name, text):
    assert accepts(older(file)[name], text)


@pytest.mark.parametrize("version", [1, 2])
def test_an_index_file_that_needed_raised_limits(version):
    path = SAMPLES / f"v{version}-extras.index"
    assert accepts(pickle.loads(pickle.dumps(fg.Index.load(path, VOCABULARY))), "a")
    with pytest.raises(fg.IndexFileError, match="another vocabulary"):
        fg.Index.load(path, toy_vocabulary())


def test_an_index_is_compiled_once_and_through_the_cache_in_use(tmp_path, monkeypatch):
    built, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda *a: built.append(a[0]) or build(*a))
    monkeypatch.setenv("FSM_GUIDE_CACHE", str(tmp_path / "default"))
    bundle = older()
    for each, cache in (
        (bundle, None),
        (bundle, None),
        *[(older(), tmp_path / "own") for _ in "12"],
    ):
        fg.compile(DECLARED, VOCABULARY, bundle=each, bundle_only=True, cache=cache)
    assert built == [DECLARED] * 2 and os.listdir(tmp_path) == ["own"]
    assert older()["schema"].n_states == older()["schema"].n_states and len(built) == 3


def test_a_cache_that_cannot_be_written_gives_no_warning(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("FSM_GUIDE_CACHE", str(tmp_path / "file" / "cache"))
    assert accepts(older()["schema"], "{}")  # In these tests, a warning is an error.


def test_a_rule_that_derives_nothing_is_warned_of_by_compile_alone(tmp_path):
    grammar = fg.Grammar('start: "a" | loop\nloop: loop "a"')
    assert accepts(fg.Index(recompiled(source_of(grammar), VOCABULARY, None), VOCABULARY), "a")
    node = {"type": "grammar", "grammar": grammar.text, "syntax": "lark"}
    tag = fg.StructuralTag({"type": "structural_tag", "format": node})
    for constraint in (grammar, grammar, tag):  # The second comes from the cache.
        with pytest.warns(fg.FsmGuideWarning, match="^Grammar error at line 2.*derives nothing"):
            fg.compile(constraint, VOCABULARY, cache=tmp_path)
    with pytest.warns(fg.FsmGuideWarning, match="derives nothing, has no effect: mine;"):
        fg.compile_many({"mine": grammar}, VOCABULARY, cache=tmp_path)


def test_a_miss_says_that_defaults_changed():
    message = "defaults have changed.*must be built again.*key_order"
    with pytest.raises(fg.ConstraintError, match=message):
        wanted = fg.JsonSchema(PAIR, key_order="any")
        fg.compile(wanted, VOCABULARY, bundle=older(), bundle_only=True)


@pytest.mark.parametrize("only", [False, True])
def test_a_server_compiles_them_in_processes_of_their_own(only, monkeypatch):
    release, compile_sources = threading.Event(), Worker.compile

    def held(worker, sources):
        assert "properties" not in sources[0] or release.wait(120)
        return compile_sources(worker, sources)

    monkeypatch.setattr(Worker, "compile", held)
    monkeypatch.setattr(compiler, "build", None)
    options = {"bundle": older(), "bundle_only": only, "workers": 1, "cache": None}
    with fg.BackgroundCompiler(VOCABULARY, **options) as server:
        slow, other = server.submit(DECLARED), server.submit(fg.Regex("other"))
        assert isinstance(other.exception(120), fg.ConstraintError) == only and not slow.done()
        release.set()
        assert accepts(slow.result(120), '{"a": 1}') and server.submit(DECLARED).done()
        assert accepts(server.submit(fg.Regex("(" * 140 + "a" + ")" * 140)).result(120), "a")


@pytest.mark.parametrize("version", [1, 2])
def test_a_check_and_a_rerun_over_an_older_bundle(version, tmp_path):
    path = shutil.copy(SAMPLES / f"v{version}.bundle", tmp_path)
    entries = {"regex": forgery.constraints()["regex"]}
    job = Job(entries, VOCABULARY, fg.Limits())
    assert job.differences(path)[0] == "another release of fsm-guide or of Python made it"
    bundle = fg.compile_many(entries, VOCABULARY, output=path, workers=1)
    assert not bundle._file.is_older and job.differences(path) == []


def test_inspect_reads_an_older_bundle():
    line = ["inspect", str(SAMPLES / "v1-extras.bundle")]
    assert "unknown field" in CliRunner().invoke(app, line).stdout
    run = CliRunner().invoke(app, [*line, "--name", "tag", "--text", '{"b": 2, "a": 1}'])
    assert run.exit_code == 1 and run.stdout.startswith("rejected at line 1")
    for name, verdict in (("misspelt", "rejected"), ("misspelt and impossible", "accepted")):
        run = CliRunner().invoke(app, [*line, "--name", name, "--text", '"abc"'])
        assert run.stdout.startswith(verdict)
