"""Files that were stored once must open, and mean the same, in every later release.

The samples of a released version are never rewritten. If a test here fails, undo the change, or
raise FORMAT_VERSION, keep a reader for the old files, and add samples with

    PYTHONPATH=tests python tests/promises/test_stored_files.py
"""

import hashlib
import json
import random
from fractions import Fraction
from pathlib import Path
from unittest.mock import ANY

import forgery
import pydantic
import pytest
import released_constraints

import fsm_guide as fg
from fsm_guide.storage.index_file import FORMAT_VERSION
from fsm_guide.tables import layout, pools
from fsm_guide.vocabulary.tables import special_token

SAMPLES = Path(__file__).parent.parent / "samples"
VOCABULARY = forgery.vocabulary()
VERSIONS = range(1, FORMAT_VERSION + 1)
TOOL = {"name": "f", "parameters": {"type": "object", "additionalProperties": False}}
POOL_NAMES = (
    "OFFSET_BITS MAX_POOLS ROW FLIPS PROBE MASK KIND_BITS MASK_PROBE MASK_PARTS DELTA PART_ROW "
    "PART_FLIPS PART_SIZE PROBE_DEPTH PROBE_NODES EDGE SUBTREE N_TOKENS TOKENS"
)


def constraints(version=FORMAT_VERSION):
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
    for version in VERSIONS:  # One reader serves them all, so a later one may only add.
        assert layouts() == expected(version)["layouts"] | {"code": ANY}
        assert layouts()["code"].items() >= expected(version)["layouts"]["code"].items()


@pytest.mark.parametrize("version", VERSIONS)
def test_the_sample_index_file(version):
    index = fg.Index.load(SAMPLES / f"v{version}.index", VOCABULARY)
    assert index.constraint == constraints()["schema"]
    assert behaviour(index) == expected(version)["behaviour"]["schema"]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_sample_bundle(version):
    bundle = fg.Bundle(SAMPLES / f"v{version}.bundle", VOCABULARY)
    assert {name: behaviour(bundle[name]) for name in bundle} == expected(version)["behaviour"]
    assert list(bundle.refused) == ["never"]
    for name, index in bundle.items():
        constraint = constraints(version)[name]
        assert index.constraint == constraint
        assert fg.compile(constraint, VOCABULARY, bundle=bundle, bundle_only=True).from_cache


def test_every_way_to_make_a_constraint_still_finds_its_index():
    bundle = fg.Bundle(SAMPLES / "v1-sources.bundle", VOCABULARY)
    made = released_constraints.by_name()
    assert [name for name, constraint in made.items() if bundle.find(constraint) is None] == []
    assert [
        name for name, constraint in made.items() if bundle[name].constraint != constraint
    ] == []
    found = {name: behaviour(bundle.find(constraint)) for name, constraint in made.items()}
    assert found == json.loads((SAMPLES / "v1-sources.json").read_text())


@pytest.mark.skipif(
    "anyOf" not in pydantic.TypeAdapter(Fraction).json_schema(),
    reason="this Pydantic writes another schema than the one that the sample was made with",
)
def test_a_python_type_finds_the_index_of_the_schema_that_it_had():
    bundle = fg.Bundle(SAMPLES / "v1-types.bundle", VOCABULARY)
    for name, constraint in released_constraints.with_types().items():
        index = fg.compile(constraint, VOCABULARY, bundle=bundle, bundle_only=True)
        assert index.constraint is constraint and behaviour(index) == behaviour(bundle[name])


if __name__ == "__main__":
    stem = SAMPLES / f"v{FORMAT_VERSION}"
    entries = constraints() | {"never": fg.JsonSchema(False)}
    made = fg.compile_many(entries, VOCABULARY, output=stem.with_suffix(".bundle"), cache=None)
    made["schema"].save(stem.with_suffix(".index"))
    facts = {"layouts": layouts(), "behaviour": {name: behaviour(made[name]) for name in made}}
    stem.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")
