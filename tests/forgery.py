"""Small indexes that use every part of the file format, and ways to damage them."""

import contextlib
import hashlib
import json
import random
import resource
import struct
import zlib

from naive import toy_vocabulary

import fsm_guide as fg
from fsm_guide.storage import index_file

WORDS = (
    '{"',
    '":',
    '",',
    '"}',
    "[]",
    "],",
    "ab",
    "abc",
    "12",
    "true",
    "  ",
    "\n  ",
    "é",
    "((",
    "))",
)
TREE = {
    "type": "object",
    "properties": {
        "a": {"type": "string", "maxLength": 300},
        "b": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
        "c": {"anyOf": [{"type": "integer"}, {"type": "string"}, {"const": True}]},
    },
    "required": ["a"],
}


def vocabulary():
    return toy_vocabulary(*WORDS)


def constraints():
    """Between them: calls, forks, counters, indents, seen keys, extra keys and shared pools."""
    return {
        "regex": fg.Regex("(ab|é)+[0-9]{2}"),
        "schema": fg.JsonSchema(TREE, key_order="any", extra_keys=False),
        "open": fg.JsonSchema({"type": "object", "minProperties": 2}, whitespace="compact"),
        "grammar": fg.Grammar('start: start "(" start ")" | "ab"\n'),
    }


def constraints_of_version_2():
    """Between them: readers of items, and groups of conditions."""
    rules = {"dependentRequired": {"a": ["e"], "b": ["f"], "c": ["g"], "d": ["h"]}}
    return {
        "unique": fg.JsonSchema({"type": "array", "uniqueItems": True}),
        "conditions": fg.JsonSchema({"type": "object", **rules}, extra_keys=False),
    }


def regions(data):
    """Return where the preamble, the header and each section of an index file lie."""
    fields, sections = index_file.split(data, "the file")
    sizes = [20, len(data) - 20 - sum(fields["sections"]), *map(len, sections)]
    return [range(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]


def repaired(data):
    """Return an index file with the checksum that its contents now have."""
    return bytes(data[:12] + struct.pack("<I", zlib.crc32(data[16:])) + data[16:])


def rebuilt(fields, sections):
    header = json.dumps(fields | {"sections": [len(s) for s in sections]}).encode()
    header += b" " * (-(20 + len(header)) % 8)
    preamble = index_file.MAGIC + struct.pack("<III", index_file.FORMAT_VERSION, 0, len(header))
    return repaired(b"".join([preamble, header, *sections]))


def forged(data, rng):
    """Return the file with a few changes that its checksum and its section sizes do not betray."""
    fields, views = index_file.split(data, "the file")
    sections = [bytearray(view) for view in views]
    number = rng.choice([0, 0, 0, 0, 1, 1, 1, *range(2, len(sections))])
    section = sections[number]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        if len(section) < 8:
            break
        at, other = (4 * rng.randrange(len(section) // 4) for _ in range(2))
        if rng.random() < 0.05:
            at %= 20  # The header of the code.
        (word,), (elsewhere,) = (struct.unpack_from("<i", section, i) for i in (at, other))
        if rng.random() < 0.03:
            del section[at : at + rng.choice([1, 4, 20, len(section)])]
            continue
        extreme = rng.choice([0, 1, -1, 2**31 - 1, -(2**31), 2**30, 2**24 - 1, rng.randrange(300)])
        near = word + rng.choice([-5, -4, -1, 1, 4, 5])
        new = rng.choice([word ^ 1 << rng.randrange(32), word ^ 1 << rng.randrange(8), near])
        new = rng.choice([new, new, elsewhere, extreme, -word])
        struct.pack_into("<I", section, at, new & 0xFFFFFFFF)
    if 2 <= number < len(sections) - 1:
        fields["shared"][number - 2] = hashlib.sha256(section).hexdigest()
    if rng.random() < 0.03:
        name = rng.choice(sorted(fields.keys() - {"sections"}))
        fields[name] = rng.choice([None, False, True, -1, 10**30, "", [], [""], [0], {}])
    return rebuilt(fields, sections)


def exercise(index, rng, n_steps=12):
    """Call everything that reads an index's tables. Only the library's own errors may come."""
    bitmask = fg.allocate_bitmask(1, len(index.vocabulary))
    with contextlib.suppress(fg.FsmGuideError):
        repr(index.constraint)
    for budget in (None, None, 30):
        with contextlib.suppress(fg.FsmGuideError):
            guide = index.guide(max_tokens=budget)
            for _ in range(n_steps):
                guide.forced_bytes()
                fg.fill_bitmasks([guide.fork()], bitmask)
                guide.validate_tokens([rng.randrange(len(index.vocabulary))])
                if not (allowed := guide.allowed_tokens().tolist()):
                    break
                guide.advance(rng.choice(rng.choice([allowed, allowed[-len(WORDS) :]])))
            guide.reset()


def try_forgery(data, vocabulary, seed):
    """Return whether the forgery of this seed was opened, and so was run."""
    rng = random.Random(seed)
    try:
        index = fg.Index(index_file.decode(forged(data, rng), vocabulary, "the file"), vocabulary)
    except fg.IndexFileError:
        return False
    exercise(index, rng)
    return True


@contextlib.contextmanager
def full_disk(size):
    """Make the system refuse to let any file of this process grow past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))  # Python ignores SIGXFSZ.
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
