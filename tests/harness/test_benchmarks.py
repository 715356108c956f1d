"""The harness: its verdicts, its caps, its report, and the checks that hunt for faults."""

import itertools
import json
import math
import os
import random
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import fsm_guide as fg
from benchmarks import __main__ as command
from benchmarks import tasks
from benchmarks.cases import Case, HarnessError, read_folder, read_grammars
from benchmarks.checks import __main__ as checks
from benchmarks.checks import oracle
from benchmarks.checks.hints import Hints
from benchmarks.checks.tasks import explore
from benchmarks.checks.walker import TrapError, Walk
from benchmarks.engines import ENGINES, OURS, Entry, engine_class, version
from benchmarks.engines.base import Settings
from benchmarks.parts import corpus, drafts
from benchmarks.parts.plan import Plan, measure_case
from benchmarks.report.figures import break_even, pair
from benchmarks.report.markdown import number, replace_section
from benchmarks.report.ratios import ratios_table
from benchmarks.supervisor import ROOT, Caps
from benchmarks.vocabularies import load_tokenizer
from benchmarks.worker import Session
from benchmarks.workloads import everyday, grammars, requests, scaled, tools

SMALL = "tekken:3000"
SCHEMAS = [*everyday.SCHEMAS, scaled.sized_schema(2, 0), scaled.long_output(3)]


def session_of(name):
    """Return a worker's state, in this process."""
    if version(name) is None:
        pytest.skip(f"{name} is not installed")
    session, table = Session(lambda line: None), load_tokenizer(SMALL).table
    session.engine = engine_class(name)(table, Settings())
    session.bitmask = fg.allocate_bitmask(1, len(table.tokens))
    return session


def verdict(session, case):
    return tasks.measure(session, **load_tokenizer(SMALL).task(case))["verdict"]


def test_the_shipped_instances_are_labelled_rightly():
    for case in SCHEMAS:
        schema = json.loads(case.source)
        assert [t for t in case.valid + case.invalid if not oracle.fault(schema, t)] == case.valid


@pytest.mark.parametrize("name", [OURS, "llguidance"])
def test_every_shipped_case_passes(name):
    session = session_of(name)
    assert [c.name for c in SCHEMAS + everyday.REGEXES if verdict(session, c) != "pass"] == []


@pytest.mark.parametrize("name", [OURS, "llguidance"])
def test_every_grammar_and_tool_case_passes(name):
    session = session_of(name)
    cases = [*tools.everyday_tools("auto"), *tools.everyday_tools("required")]
    cases += [*grammars.cases(), tools.many_tools(128, 0)]
    cases += [requests.sql(3, 4, 0), requests.quote(200, 0), *requests.repeats(40)]
    assert [case.name for case in cases if verdict(session, case) != "pass"] == []


@pytest.mark.parametrize("name", ENGINES)
def test_each_engine_gets_the_same_verdicts(name):
    session = session_of(name)
    outcomes = {
        "pass": (["aé12", "bü77", "bñ70"], ["aé1", "aé123", "ax12", "cé12"]),
        "rejects valid": (["aé12", "aé1"], []),
        "accepts invalid": (["x"], ["aé12"]),
    }
    for expected, texts in outcomes.items():
        assert verdict(session, Case("", "regex", "(aé|b[^é])[0-9]{2}", *texts)) == expected
    assert verdict(session, Case("", "regex", "(a")) == "refused"


def test_a_sample_is_the_start_of_any_larger_one(tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.json").write_text(json.dumps({"const": n}))
    names = [case.name for case in read_folder(tmp_path)]
    assert names != sorted(names)
    assert [case.name for case in read_folder(tmp_path, 5)] == names[:5]


@pytest.mark.parametrize("content", [None, "{", '{"schema": {}, "tests": [{"data": 1}]}'])
def test_a_bad_folder_is_an_error(tmp_path, content):
    if content:
        (tmp_path / "bad.json").write_text(content)
    with pytest.raises(HarnessError, match="bad.json is neither" if content else "no .json file"):
        read_folder(tmp_path)


def hang(session):
    time.sleep(600)


def hoard(session):
    session.kept.append(b"x" * 400 * 2**20)
    time.sleep(600)


def die(session):
    os.write(2, b"last words")
    os._exit(3)


@pytest.mark.parametrize(
    ("task", "caps", "expected", "detail"),
    [
        (hang, Caps(seconds=0.2), "timeout", "over 0.2 s"),
        (hoard, Caps(seconds=600, memory=400 * 2**20), "out of memory", "GiB"),
        (die, Caps(seconds=600), "crash", "exit status 3: last words"),
    ],
)
def test_a_lost_worker_is_a_verdict_and_the_run_goes_on(monkeypatch, task, caps, expected, detail):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    with Plan(vocabulary=SMALL, caps=caps).worker("llguidance") as worker:
        record = worker.record(task)
        assert record["verdict"] == expected
        assert detail in record["detail"]
        worker.caps = Caps(seconds=600)
        assert measure_case(worker, everyday.SCHEMAS[0])["verdict"] == "pass"


def run_of(first_mask_ms, step_us, **verdicts):
    times = {"compile_ns": first_mask_ms * 1e6, "first_mask_ns": first_mask_ms * 1e6}
    return {
        "records": [
            {"name": name, "verdict": verdict, "steps_ns": [step_us * 1e3] * 10, **times}
            for name, verdict in verdicts.items()
        ]
    }


def test_timings_compare_only_what_both_pass():
    runs = {
        OURS: run_of(5, 2, a="pass", b="pass", c="refused"),
        "llguidance": run_of(1, 42, a="pass", b="timeout", c="pass"),
    }
    ours, peer = pair(runs, "llguidance")
    assert (ours.n_cases, peer.n_cases, len(peer.steps_us)) == (1, 1, 10)
    assert (break_even(ours, peer), break_even(peer, ours)) == (100, math.inf)
    rows = ratios_table({"main": {"data": runs}}).splitlines()[2:]
    assert [row.split(" | ")[4] for row in rows] == ["21× better |"] * 2 + ["5.0× worse |"] * 2


def test_numbers_and_sections():
    values = [0.0123, 0.999, 9.96, 1234.4, math.nan]
    assert [number(value) for value in values] == ["0.012", "1.0", "10", "1,234", "–"]
    page = "a <!-- t -->old<!-- /t --> b"
    assert replace_section(page, "t", r"\1") == "a <!-- t -->\n\\1\n<!-- /t --> b"
    with pytest.raises(HarnessError, match="<!-- u -->"):
        replace_section(page, "u", "")


def test_parts_run_apart_and_merge_into_the_page(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(ENGINES, "glrmask", Entry("peer_glrmask", "Glrmask", "not_installed"))
    (folder := tmp_path / "mine").mkdir()
    (folder / "bare.json").write_text(everyday.SCHEMAS[0].source)
    page = Path(shutil.copy(ROOT / "docs" / "benchmarks.md", tmp_path))
    common = ["--results", str(tmp_path / "results"), "--schemas", str(folder)]
    common += ["--vocabulary", SMALL, "--engines", "llguidance,glrmask", "--time-limit", "600"]
    assert command.main(["main", *common]) == 0
    assert "glrmask (**missing**)" in capsys.readouterr().out
    assert command.main(["cache", *common, "--docs", str(page)]) == 0
    text = page.read_text(encoding="utf-8")
    assert "| fsm_guide | 1 | 1 (100.0%) |" in text
    assert "| cache hit | 1 |" in text
    assert "| mean step, µs |" in text  # So the bare schema was given instances.
    assert "<!-- memory -->\nNot measured.\n" in text
    assert str(tmp_path) not in text
    assert (tmp_path / "plots" / "latency.png").stat().st_size


def test_memory_is_compared_on_the_same_cases():
    plan = Plan([OURS, "llguidance"], SMALL, count=3, caps=Caps(seconds=600))
    held = corpus.memory(plan)["llguidance"]
    assert held["cases"] == len(held[OURS]["compiles"]) == len(held["llguidance"]["compiles"]) == 3


def test_a_pass_yields_the_matching_tokens_of_a_draft_and_one_more():
    index = fg.compile(fg.Regex("[ab]*"), fg.Vocabulary([b"a", b"b", None], 2))
    counts = drafts.replay(index, [0, 0, 0, 1, 0, 1, 2], lambda guide: [0, 0])
    assert [counts[name] for name in ("passes", "drafted", "accepted")] == [4, 8, 3]


def write_grammar(folder, file, text, accept, reject, **options):
    folder.mkdir(parents=True)
    (folder / file).write_text(text)
    texts = {"options": options, "accept": accept, "reject": reject}
    (folder / "texts.json").write_text(json.dumps(texts))


def test_a_folder_of_grammars(tmp_path, capsys):
    folder = tmp_path / "grammars"
    write_grammar(folder / "pairs", "grammar.gbnf", 'root ::= "(" root? ")"', ["(())"], ["(("])
    write_grammar(folder / "top", "grammar.lark", 'top: "a"+', ["aa"], ["b"], start="top")
    write_grammar(folder / "wrong", "grammar.lark", 'start: "a"+', ["a"], ["aa"])
    arguments = ["languages", "--results", str(tmp_path), "--vocabulary", SMALL]
    with pytest.raises(HarnessError, match="go together"):
        command.main(arguments)
    assert command.main([*arguments, "--grammars", str(folder), "--time-limit", "600"]) == 0
    rows = {
        row[0]: row[1:]
        for line in capsys.readouterr().out.splitlines()
        for row in [line.strip("| ").split(" | ")]
    }
    assert rows["judge all their texts rightly"] == ["2 of 3", "1"]
    assert [rows[name][::3] for name in ("pairs", "top", "wrong")] == [
        ["pass", "pass"],
        ["pass", "refused"],
        ["accepts invalid", "accepts invalid"],
    ]
    (folder / "top" / "grammar.lark").unlink()
    with pytest.raises(HarnessError, match="top must hold one grammar"):
        read_grammars(folder)


@pytest.mark.parametrize(
    ("seconds", "fewest", "limit", "expected"),
    [(2.5, 0, math.inf, 3), (2.5, 6, math.inf, 6), (7.5, 6, math.inf, 8), (2.5, 6, 3.5, 4)],
)
def test_the_sample_of_a_slow_engine(monkeypatch, seconds, fewest, limit, expected):
    clock = itertools.count()  # Each case takes a second.
    monkeypatch.setattr(corpus, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    worker = SimpleNamespace(start=lambda: None)
    assert len(list(corpus._within(seconds, worker, SCHEMAS, "", fewest, limit))) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a high-water mark")
def test_the_peak_of_a_compile_counts_what_it_has_freed(monkeypatch):
    session = session_of(OURS)
    index = session.engine.compile("regex", "a")
    assert tasks.compile_peak(session, "regex", "(a") == {}
    monkeypatch.setattr(session.engine, "compile", lambda _, n: b"x" * int(n) and index)
    peaks = [tasks.compile_peak(session, "regex", str(n))["bytes"] for n in (2**26, 1)]
    assert [round(peak / 2**24) for peak in peaks] == [4, 0]


@pytest.mark.parametrize("arguments", [["mian"], ["--engines", "nobody"]])
def test_unknown_names_are_errors(arguments):
    with pytest.raises(HarnessError, match="is unknown. Choose from"):
        command.main(arguments)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"multipleOf": 0.01}, "0.07", "0.075"),
        ({"pattern": r"^\d$"}, '"1"', '"1\\n"'),
        ({"patternProperties": {r"^\d$": {}}, "additionalProperties": False}, "{}", '{"٣": 1}'),
        ({"format": "iri"}, '"a:é"', '"é"'),
        ({"minimum": 1, "exclusiveMinimum": True}, "1.5", "1"),
        ({"maximum": 5, "exclusiveMaximum": False}, "5", "6"),
        ({"items": [{"type": "null"}]}, "[null, 1]", "[1]"),
        ({}, "1e308", "1e999"),
        ({}, '"\\ud83d\\ude00"', '"\\ud83d"'),
    ],
)
def test_the_oracle(schema, valid, invalid):
    assert oracle.fault(schema, valid) is None
    assert oracle.fault(schema, invalid)


def test_walks_find_an_index_that_is_too_lax(monkeypatch):
    session = session_of(OURS)
    options = {"texts": [], "n_walks": 30, "n_mutants": 0, "max_tokens": None, "seed": 0}
    strict, lax = (json.dumps(everyday.record(a=everyday.text(maxLength=n))) for n in (5, 6))
    assert explore(session, "schema", strict, **options)["counts"]["walks that finished"] == 30
    index = session.engine.compile("schema", lax)
    monkeypatch.setattr(session.engine, "compile", lambda kind, source: index)
    assert "maxLength" in explore(session, "schema", strict, **options)["detail"]


def test_walks_find_an_empty_mask(monkeypatch):
    vocabulary = session_of(OURS).engine.vocabulary
    guide = fg.compile(fg.Regex("a+"), vocabulary, cache=None).guide()
    monkeypatch.setattr(type(guide), "fill_bitmask", lambda self, bitmask, row: bitmask.fill(0))
    with pytest.raises(TrapError, match="empty"):
        Walk(guide, Hints(), random.Random(0))


def test_the_suite_counts_groups_in_any_spelling(tmp_path, capsys):
    def group(schema, *tests):
        cases = [{"data": data, "valid": valid} for data, valid in tests]
        return {"description": "d", "schema": schema, "tests": cases}

    groups = [
        group({"properties": {"a": {"type": "integer"}, "b": {}}}, ({"b": 1, "a": 1.0}, True)),
        group(False, (1, False)),
        group({"type": "string", "pattern": r"^(.)\1$"}, ("ab", False)),
        group({}, (1, False)),
    ]
    (folder := tmp_path / "tests" / "draft7").mkdir(parents=True)
    (folder / "mixed.json").write_text(json.dumps(groups))
    assert checks.main(["suite", str(tmp_path), "--vocabulary", SMALL]) == 1
    printed = capsys.readouterr().out
    assert "2 of 4 groups pass" in printed
    assert "| accepts invalid | 1 |" in printed


def test_walks_through_a_grammar_are_judged_by_lark(monkeypatch):
    session = session_of(OURS)
    options = {"texts": [], "n_walks": 3, "n_mutants": 0, "max_tokens": 12, "seed": 0}
    strict, lax = (json.dumps({"text": f'start: "(" /[a-{last}]+/ ")"'}) for last in "cz")
    assert explore(session, "grammar", strict, **options)["counts"]["outputs validated"] == 3
    index = session.engine.compile("grammar", lax)
    monkeypatch.setattr(session.engine, "compile", lambda *_: index)
    assert explore(session, "grammar", strict, **options)["verdict"] == "invalid output"
