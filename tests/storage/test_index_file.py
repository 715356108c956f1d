"""Index files: round trips, damage, and writers that fail."""

import concurrent.futures
import os
import pickle
import random
import signal
import subprocess
import sys

import forgery
import pytest
from naive import check_every_configuration, toy_vocabulary

import fsm_guide as fg
from fsm_guide.storage import index_file
from fsm_guide.tables import layout

VOCABULARY = forgery.vocabulary()
CONSTRAINTS = forgery.constraints() | forgery.constraints_of_version_2()


@pytest.fixture(scope="module", params=CONSTRAINTS)
def index(request):
    return fg.compile(CONSTRAINTS[request.param], VOCABULARY, cache=None)


@pytest.fixture(scope="module")
def data(index):
    return index_file.encode(index._contents)


def opened(data):
    # A new vocabulary knows no shared pool yet, so those in the file are read.
    return index_file.decode(bytes(data), forgery.vocabulary(), "the file")


def masks_along_a_walk(index, seed):
    rng, guide, masks = random.Random(seed), index.guide(), []
    for _ in range(40):
        masks.append(guide.allowed_tokens().tolist())
        guide.advance(rng.choice(masks[-1]))
    return masks


def test_a_saved_index_comes_back_whole(index, data, tmp_path):
    index.save(tmp_path / "a")
    loaded = fg.Index.load(tmp_path / "a", forgery.vocabulary())
    assert (loaded.constraint, loaded.n_states) == (index.constraint, index.n_states)
    assert masks_along_a_walk(loaded, 0) == masks_along_a_walk(index, 0)
    assert check_every_configuration(loaded, 1) > 1
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == data
    assert masks_along_a_walk(pickle.loads(pickle.dumps(index)), 1) == masks_along_a_walk(index, 1)


@pytest.mark.parametrize(
    "other",
    [
        toy_vocabulary(*forgery.WORDS[:-1], "x)"),
        toy_vocabulary(*forgery.WORDS, strips_leading_space=True),
        fg.Vocabulary(VOCABULARY.tokens, [0, 1]),
    ],
)
def test_another_vocabulary_is_refused(other, tmp_path):
    fg.compile(fg.Regex("a"), VOCABULARY).save(tmp_path / "a")
    with pytest.raises(fg.IndexFileError, match="another vocabulary"):
        fg.Index.load(tmp_path / "a", other)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not an index file"),
        (pickle.dumps(print), "not an index file"),
        (index_file.BUNDLE_MAGIC, "is a bundle, which Bundle"),
        (index_file.MAGIC + b"\1", "cut short"),
        (index_file.MAGIC + b"\xff" * 40, "Upgrade fsm-guide"),
    ],
)
def test_other_files_are_named_for_what_they_are(contents, message, tmp_path):
    (tmp_path / "a").write_bytes(contents)
    with pytest.raises(fg.IndexFileError, match=message):
        fg.Index.load(tmp_path / "a", VOCABULARY)


def test_flipped_and_cut_bytes_are_noticed_in_every_section(data):
    rng = random.Random(0)
    for region in forgery.regions(data):
        for at in {region[0], region[-1], *rng.sample(region, min(20, len(region)))}:
            flipped = bytearray(data)
            flipped[at] ^= 1 << rng.randrange(8)
            gap = data[:at] + data[at + 1 :]
            for bad in (flipped, data[:at], gap, forgery.repaired(gap), data + b"\0"):
                if bad != data and (at not in range(12, 16) or bad != forgery.repaired(gap)):
                    with pytest.raises(fg.IndexFileError):
                        index_file.decode(bytes(bad), VOCABULARY, "the file")


def test_flips_under_a_repaired_checksum_are_refused_or_harmless(data):
    rng, n_refused = random.Random(1), 0
    for region in forgery.regions(data):
        for at in rng.sample(region, min(8, len(region))):
            flipped = bytearray(data)
            flipped[at] ^= 1 << rng.randrange(8)
            try:
                contents = index_file.decode(forgery.repaired(flipped), VOCABULARY, "the file")
            except fg.IndexFileError:
                n_refused += 1
            else:
                forgery.exercise(fg.Index(contents, VOCABULARY), rng, 4)
    assert n_refused > 8


def test_forged_tables_are_refused_or_harmless(data):
    n_opened = sum(forgery.try_forgery(data, VOCABULARY, seed) for seed in range(60))
    assert 0 < n_opened < 60


def test_an_altered_shared_table_is_noticed():
    data = bytearray(index_file.encode(fg.compile(CONSTRAINTS["open"], VOCABULARY)._contents))
    data[forgery.regions(data)[4][-1]] ^= 1
    with pytest.raises(fg.IndexFileError, match="shared table"):
        opened(forgery.repaired(data))


@pytest.mark.parametrize(
    "word",
    [
        layout.START,
        layout.TEXT_START,
        layout.STATES_AT + layout.RECORD,
        layout.STATES_AT + layout.SHAPE,
    ],
)
@pytest.mark.parametrize("value", [-1, 1, 2**31 - 1])
def test_an_offset_that_leads_nowhere_is_refused(data, word, value):
    fields, (code, *others) = index_file.split(data, "the file")
    code = bytearray(code)
    code[4 * word : 4 * word + 4] = value.to_bytes(4, "little", signed=True)
    with pytest.raises(fg.IndexFileError, match="do not fit together"):
        opened(forgery.rebuilt(fields, [code, *others]))


def test_a_bitset_that_starts_far_out_is_refused():
    """A budget's planner would make an integer of that many words."""
    index = fg.compile(CONSTRAINTS["schema"], VOCABULARY)
    fields, (_, *others) = index_file.split(index_file.encode(index._contents), "the file")
    code = index._program.code.astype("<i4")
    assert code[layout.BITSETS_AT] < code[layout.SHAPES_AT]
    code[code[layout.BITSETS_AT]] = 2**26
    with pytest.raises(fg.IndexFileError, match="do not fit together"):
        opened(forgery.rebuilt(fields, [code.tobytes(), *others]))


def test_a_wrong_ordinal_is_refused(index, data):
    """A budget's planner looks states up by it."""
    fields, (_, *others) = index_file.split(data, "the file")
    code = index._program.code.astype("<i4")
    code[layout.STATES_AT + layout.FLAGS] ^= 1 << 30
    with pytest.raises(fg.IndexFileError, match="do not fit together"):
        opened(forgery.rebuilt(fields, [code.tobytes(), *others]))


def test_threads_share_one_index(index):
    expected = [masks_along_a_walk(index, seed) for seed in range(16)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            assert list(threads.map(masks_along_a_walk, [index] * 16, range(16))) == expected
    finally:
        sys.setswitchinterval(interval)


def test_a_full_disk_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    index = fg.compile(CONSTRAINTS["schema"], VOCABULARY, cache=None)
    with forgery.full_disk(100), pytest.raises(fg.IndexFileError, match="cannot write"):
        index.save(tmp_path / "a")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_a_killed_writer_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    script = f"""
import os, sys
from fsm_guide._util.paths import write_whole
def chunks():
    yield bytes(10**6)
    os.kill(os.getpid(), {int(signal.SIGKILL)})
write_whole(sys.argv[1], chunks())
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "a"])
    assert run.returncode == -signal.SIGKILL
    assert (tmp_path / "a").read_bytes() == b"old"


def test_saving_through_a_link_keeps_the_link(tmp_path):
    os.symlink("target", tmp_path / "link")
    fg.compile(fg.Regex("a"), VOCABULARY).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert fg.Index.load(tmp_path / "target", VOCABULARY).constraint == fg.Regex("a")
