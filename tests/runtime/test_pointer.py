"""The JSON pointer at the end of an unfinished text."""

import json
import random

import pytest

from fsm_guide.runtime.scanner import Scanner, pointer_at


@pytest.mark.parametrize(
    ("text", "pointer"),
    [
        ("", ""),
        ("12", ""),
        ('"a{[', ""),
        ('{"ci', ""),
        ('{"city"', "/city"),
        ('{"city": ', "/city"),
        ('{"city": "Par', "/city"),
        ('{"city": "Paris"', ""),
        ('{"age": 2', "/age"),
        ('{"age": 25,', ""),
        ('{"a": "\\"}, \\\\\\"', "/a"),
        ('{"a": "\\\\", "b": [', "/b"),
        ('{"tags": ["x', "/tags/0"),
        ('{"tags": ["x"', "/tags"),
        ('{"tags": ["x",', "/tags/1"),
        ('{"tags": [[], {}, [1, {"k": nu', "/tags/2/1/k"),
        ('{"a/b~": {"\\u00e9\\n": {"": t', "/a~1b~0/é\n/"),
        ('{"a": {"b": 1}}', ""),
    ],
)
def test_pointer_at(text, pointer):
    assert pointer_at(text.encode()) == pointer


def random_value(rng, depth):
    texts = ["", "a", '"', "\\", "é😀", "/~", "]},:"]
    match rng.randrange(3 if depth else 1):
        case 0:
            return rng.choice([None, True, -1.5e30, 0, *texts])
        case 1:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case _:
            return {key: random_value(rng, depth - 1) for key in rng.sample(texts, 3)}


def walk(value, pointer=""):
    yield pointer, value
    if isinstance(value, list | dict):
        for key, member in enumerate(value) if isinstance(value, list) else value.items():
            yield from walk(member, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")


def test_every_value_is_found_where_it_is_spelt_however_the_text_is_cut():
    rng = random.Random(0)
    for _ in range(200):
        document = [random_value(rng, 3)]
        style = {"indent": rng.choice([None, 2]), "ensure_ascii": rng.random() < 0.5}
        text = json.dumps(document, **style).encode()
        cut = rng.randrange(len(text))
        scanner = Scanner(text[:cut])
        scanner.feed(text[cut:])
        found = [(v.pointer, json.loads(text[v.start : v.end])) for v in scanner.values]
        assert found == list(walk(document))


def test_text_that_is_not_json_still_has_a_pointer():
    rng = random.Random(0)
    for _ in range(2000):
        pointer = pointer_at(bytes(rng.choices(b'{}[]",:\\ u1\xff', k=12)))
        assert pointer == "" or pointer.startswith("/")
