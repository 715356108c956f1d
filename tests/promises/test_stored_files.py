"""Files that were stored once must open, and mean the same, in every later release.

The samples of a released version are never rewritten. If a test here fails, undo the change, or
raise FORMAT_VERSION and let `migration.py` upgrade the old sources. This writes the samples of the
current version, which is right only until that version is released:

    PYTHONPATH=tests python tests/promises/test_stored_files.py
"""

import functools
import hashlib
import itertools
import json
import random
from pathlib import Path
from types import SimpleNamespace

import forgery
import numpy as np
import pytest
import released_constraints
import released_extras
from naive import accepts

import fsm_guide as fg
from fsm_guide.bundle import open_file
from fsm_guide.chat.call_states import CallStates
from fsm_guide.results.report import Report
from fsm_guide.storage.index_file import FORMAT_VERSION, split
from fsm_guide.tables import layout, pools
from fsm_guide.vocabulary.tables import special_token

SAMPLES = Path(__file__).parent.parent / "samples"
VOCABULARY = forgery.vocabulary()
VERSIONS = range(1, FORMAT_VERSION + 1)
OLDER = VERSIONS[:-1]
TOOL = {"name": "f", "parameters": {"type": "object", "additionalProperties": False}}
POOL_NAMES = (
    "OFFSET_BITS MAX_POOLS ROW DELTA PROBE MASK KIND_BITS MASK_PROBE MASK_PARTS SIZE_OFFSET "
    "PART_ROW PART_DELTA PART_SIZE PROBE_DEPTH PROBE_NODES EDGE SUBTREE N_TOKENS TOKENS"
)


def constraints(version, fg=fg):
    """One of each kind, since a bundle finds them by their stored source."""
    import interegular

    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "ab"}}
    made = forgery.constraints() | {
        "choice": fg.Choice(["ab", "é"]),
        "fsm": fg.Fsm(interegular.parse_pattern("a+").to_fsm()),
        "tag": fg.StructuralTag(tag),
        "tools": fg.ToolCalls([TOOL], tool_choice="required"),
        "reasoning": fg.Reasoning(fg.Regex("ab"), max_tokens=3),
    }
    return made | (forgery.constraints_of_version_2() if version > 1 else {})


def current():
    """The samples of the current version. Between them, they must use every action."""
    defaults = {
        f"default {name}": each
        for name, each in released_extras.of_version_1().items()
        if name in ("schema", "tools", "tag")
    }
    either = {"type": "or", "elements": [{"type": "regex", "pattern": p} for p in ("ab", "a+")]}
    fork = {"fork": fg.StructuralTag(released_extras.tag_of(either))}
    return constraints(FORMAT_VERSION) | released_extras.of_version_2() | defaults | fork


@pytest.fixture
def as_released(monkeypatch):
    """Make the samples' constraints spell out the defaults of versions 1 and 2."""
    options = {"key_order": "declared", "extra_keys": True}
    names = {name: getattr(fg, name) for name in fg.__all__}
    for name in ("JsonSchema", "ToolCalls", "StructuralTag", "from_request"):
        names[name] = functools.partial(names[name], **options)
    names["Substring"] = functools.partial(fg.Substring, unit="word")
    for module in (forgery, released_constraints, released_extras):
        monkeypatch.setattr(module, "fg", SimpleNamespace(**names))
    return forgery.fg


@pytest.fixture
def without_blanks(monkeypatch, tmp_path):
    """Blanks around required calls were blocked by mistake. Nothing else about them has changed."""
    monkeypatch.setattr(CallStates, "_blanks", lambda self, then: then)
    monkeypatch.setenv("FSM_GUIDE_CACHE", str(tmp_path))


def layouts():
    """Every number that gives the words of code and pools their meaning."""
    code = {name: value for name, value in vars(layout).items() if name.isupper()}
    blobs = {name: getattr(pools, name) for name in POOL_NAMES.split()}
    return {"code": code, "pools": blobs, "special_token": special_token(7).hex()}


def behaviour(index):
    """Return a digest of the masks along some walks, which favour the longer tokens."""
    digest, rng = hashlib.sha256(), random.Random(0)
    for _ in range(12):
        guide = index.guide()
        for _ in range(40):
            allowed = guide.allowed_tokens().tolist()
            digest.update(repr((allowed, guide.forced_bytes())).encode())
            choices = allowed if rng.random() < 0.5 else allowed[-8:]
            guide.advance(choices[int(rng.random() * len(choices))])
    return digest.hexdigest()[:16]


def expected(version):
    return json.loads((SAMPLES / f"v{version}.json").read_text())


def test_the_format_version_covers_the_layouts():
    assert layouts() == expected(FORMAT_VERSION)["layouts"]


def test_the_sample_bundle_of_this_version():
    bundle = fg.Bundle(SAMPLES / f"v{FORMAT_VERSION}.bundle", VOCABULARY)
    found = {name: behaviour(found_in(bundle, each)) for name, each in current().items()}
    assert found == expected(FORMAT_VERSION)["behaviour"] and list(bundle.refused) == ["never"]


def found_in(bundle, constraint):
    return fg.compile(constraint, VOCABULARY, bundle=bundle, bundle_only=True)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_sample_index_file(version):
    index = fg.Index.load(SAMPLES / f"v{version}.index", VOCABULARY)
    assert index.constraint == constraints(version)["schema"]
    assert behaviour(index) == expected(version)["behaviour"]["schema"]


@pytest.mark.parametrize("version", OLDER)
def test_the_sample_bundle(version, as_released, without_blanks):
    bundle, made = (
        fg.Bundle(SAMPLES / f"v{version}.bundle", VOCABULARY),
        constraints(version, as_released),
    )
    assert {name: behaviour(bundle[name]) for name in bundle} == expected(version)["behaviour"]
    assert list(bundle.refused) == ["never"]
    for name, index in bundle.items():
        assert index.constraint == made[name] and found_in(bundle, made[name]).from_cache


def test_every_way_to_make_a_constraint_still_finds_its_index(as_released, without_blanks):
    bundle = fg.Bundle(SAMPLES / "v1-sources.bundle", VOCABULARY)
    made = released_constraints.by_name()
    assert {name: index.constraint for name, index in bundle.items()} == made
    found = {name: behaviour(found_in(bundle, constraint)) for name, constraint in made.items()}
    assert found == json.loads((SAMPLES / "v1-sources.json").read_text())


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.bundle")), ids=lambda path: path.name)
def test_every_entry_is_found_by_name_and_by_its_own_constraint(path, tmp_path):
    by_name, by_constraint = fg.Bundle(path, VOCABULARY), fg.Bundle(path, VOCABULARY)
    for index in by_name.values():
        assert by_constraint.find(index.constraint).n_states == index.n_states
        index.save(tmp_path / "a")
        assert fg.Index.load(tmp_path / "a", VOCABULARY).constraint == index.constraint


@pytest.mark.parametrize("version", OLDER)
def test_old_defaults_that_are_spelt_out_find_their_index(version, as_released):
    bundle = fg.Bundle(SAMPLES / f"v{version}-extras.bundle", VOCABULARY)
    made = released_extras.of_version_1() | (released_extras.of_version_2() if version > 1 else {})
    no_unit = {"quote", "quote in a registry", "quote in a tool", "quote in a tag"}
    assert {name for name in made if bundle.find(made[name]) is None} == no_unit & made.keys()


def test_a_type_whose_schema_is_now_tighter_is_not_served_its_old_index(as_released):
    bundle = fg.Bundle(SAMPLES / "v1-types.bundle", VOCABULARY)
    for constraint in released_constraints.with_types().values():
        with pytest.raises(fg.ConstraintError, match="must be built again"):
            found_in(bundle, constraint)


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_the_sample_of_a_vocabulary_with_gaps(version):
    path = SAMPLES / f"v{version}-gaps.index"
    index = fg.Index.load(path, released_extras.vocabulary_with_gaps())
    assert accepts(index, "null") and not index.guide().validate_tokens([1 + ord("[")])


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_the_samples_cover_every_action(version):
    then, files = expected(version), [(SAMPLES / f"v{version}-gaps.index").read_bytes()]
    for path in SAMPLES.glob(f"v{version}*.bundle"):
        stored = open_file(str(path))
        files += (stored.member(key) for key in stored.keys.values() if key in stored)
    names, found = then["layouts"]["code"], set()
    for data in files:
        code = np.frombuffer(split(data, "a sample")[1][0], "<i4")
        actions = code[code[names["ACTIONS_AT"]] : code[names["BITSETS_AT"]]]
        found.update(actions[names["OP"] :: names["ACTION_SIZE"]].tolist())
    listed = enumerate(itertools.dropwhile(lambda item: item[0] != "JUMP", names.items()))
    every = [name for _, (name, _) in itertools.takewhile(lambda at: at[0] == at[1][1], listed)]
    assert len(every) > 10 and [name for name in every if names[name] not in found] == []


@pytest.mark.parametrize("version", VERSIONS)
def test_the_sample_log(version):
    report = Report(n_samples=5)
    report.read((SAMPLES / f"v{version}.log").read_text().splitlines())
    summary = report.schemas["pair"]
    assert (report.n_damaged, summary.statuses) == (0, {"complete": 2, "truncated": 1})
    assert summary.fields["/b"].kept == [0.25, 0.25]


if __name__ == "__main__":
    stem = SAMPLES / f"v{FORMAT_VERSION}"
    for old in SAMPLES.glob(f"v{FORMAT_VERSION}[.-]*"):
        old.unlink()
    released_extras.write_log(stem.with_suffix(".log"))
    released_extras.write_gaps(FORMAT_VERSION)
    entries = current() | {"never": fg.JsonSchema(False)}
    made = fg.compile_many(entries, VOCABULARY, output=stem.with_suffix(".bundle"), cache=None)
    made["schema"].save(stem.with_suffix(".index"))
    facts = {"layouts": layouts(), "behaviour": {name: behaviour(made[name]) for name in made}}
    stem.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")
