"""The cache: its key, its cap, its commands, and what it survives."""

import contextlib
import multiprocessing
import os
import pickle
import random
import signal
import sqlite3
import subprocess
import sys
import warnings
from pathlib import Path

import forgery
import pytest
from naive import accepts, toy_vocabulary
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app
from fsm_guide.masks import shared
from fsm_guide.storage import cached, database, index_file, store

VOCABULARY = forgery.vocabulary()
SCHEMA = fg.JsonSchema(forgery.TREE)
FORK = multiprocessing.get_context("fork")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def restart(folder):
    """Forget all that this process knows of the cache, as a new one would."""
    if known := store._stores.pop(str(folder), None):
        known._disconnect()


def database_in(folder):
    return folder / "store-v1" / "cache.db"


def sql(folder, statement, *values):
    restart(folder)
    with contextlib.closing(sqlite3.connect(database_in(folder))) as connection, connection:
        return connection.execute(statement, values).fetchall()


def is_hit(folder, constraint=SCHEMA):
    """Compile for a new vocabulary object, which has to read the shared tables too."""
    index = fg.compile(constraint, forgery.vocabulary(), cache=folder)
    assert constraint is not SCHEMA or accepts(index, '{"a": "é", "c": 12}')
    return index.from_cache


@contextlib.contextmanager
def one_warning(match="cache"):
    with pytest.warns(fg.FsmGuideWarning, match=match) as caught:
        yield
    assert sum(w.category is fg.FsmGuideWarning for w in caught) == 1


def masks_built(folder, schema, monkeypatch):
    """Compile as a new process would. Return the index, and how many pools were computed."""
    calls, compute = [], shared.compute
    with monkeypatch.context() as patch:
        patch.setattr(shared, "compute", lambda *a: calls.append(a) or compute(*a))
        index = fg.compile(fg.JsonSchema(schema), forgery.vocabulary(), cache=folder)
    return index_file.encode(index._contents), len(calls)


def test_a_new_constraint_finds_the_vocabularys_shared_masks(folder, monkeypatch):
    first, second = ({"format": "uri", "title": title} for title in "12")
    expected, n_alone = masks_built(None, second, monkeypatch)
    assert masks_built(folder, first, monkeypatch)[1] == n_alone > 1
    assert masks_built(folder, second, monkeypatch) == (expected, 1)


@pytest.mark.parametrize("damage", ["flipped", "forged", "short", "evicted"])
def test_damaged_shared_masks_are_computed_again(folder, monkeypatch, damage):
    first, second = ({"type": "string", "title": title} for title in "12")
    masks_built(folder, first, monkeypatch)
    kept = store.open_store(folder)
    keys = kept.keys()
    (key,) = (key for key in keys if key.startswith(cached.MASKS))
    body = kept.get(key)[: -cached.CHECKSUM_SIZE]
    if damage == "evicted":
        kept.discard(cached.SHARED + body[:64].decode())
    else:
        changed = body[:-4] + (b"" if damage == "short" else b"\1\0\0\0")
        kept.put(key, changed + b"0" * 32 if damage == "flipped" else cached.sealed(key, changed))
    assert masks_built(folder, second, monkeypatch) == masks_built(None, second, monkeypatch)


def test_a_second_process_builds_no_mask(folder):
    assert not is_hit(folder)
    script = """
import sys, forgery, naive, fsm_guide as fg
from fsm_guide.masks import compute
compute.compute_masks = None
index = fg.compile(fg.JsonSchema(forgery.TREE), forgery.vocabulary(), cache=sys.argv[1])
assert index.from_cache and naive.check_every_configuration(index, 2) > 5
"""
    subprocess.run(
        [sys.executable, "-c", script, folder], cwd=Path(__file__).parents[1], check=True
    )


def test_the_key_covers_all_that_changes_a_mask(folder, monkeypatch):
    def schema(*names, **options):
        return fg.JsonSchema({"properties": dict.fromkeys(names, True)}, **options)

    cases = [
        (schema("a", "b"), VOCABULARY),
        (schema("b", "a"), VOCABULARY),
        (schema("a", "b", key_order="any"), VOCABULARY),
        (schema("a", "b", whitespace=2), VOCABULARY),
        (schema("a", "b", registry={"urn:x": True}), VOCABULARY),
        (fg.JsonSchema({"const": 1}), VOCABULARY),
        (fg.JsonSchema({"const": True}), VOCABULARY),
        (fg.Choice(["a"]), VOCABULARY),
        (fg.Regex("a"), VOCABULARY),
        (fg.Regex("a"), toy_vocabulary(*reversed(forgery.WORDS))),
        (fg.Regex("a"), fg.Vocabulary(VOCABULARY.tokens, [1])),
        (fg.Regex("a"), toy_vocabulary(*forgery.WORDS, strips_leading_space=True)),
    ]
    for expected in (False, True):
        assert {fg.compile(*case, cache=folder).from_cache for case in cases} == {expected}
    monkeypatch.setattr(cached, "compiler_version", lambda: "another")
    assert not fg.compile(*cases[0], cache=folder).from_cache


def test_the_environment_moves_and_disables_it(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSM_GUIDE_CACHE", "off")
    assert [fg.compile(SCHEMA, VOCABULARY).from_cache for _ in range(2)] == [False, False]
    monkeypatch.setenv("FSM_GUIDE_CACHE", str(folder))
    assert not fg.compile(SCHEMA, VOCABULARY, cache=None).from_cache
    assert not os.listdir()
    assert [fg.compile(SCHEMA, VOCABULARY).from_cache for _ in range(2)] == [False, True]
    assert not fg.compile(SCHEMA, VOCABULARY, cache=None).from_cache
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's folders")
def test_the_default_folder(monkeypatch):
    monkeypatch.delenv("FSM_GUIDE_CACHE")
    monkeypatch.setenv("HOME", "/home/a")
    for chosen, expected in (("/b", "/b/fsm_guide"), ("", "/home/a/.cache/fsm_guide")):
        monkeypatch.setenv("XDG_CACHE_HOME", chosen)
        assert store.open_store(store.DEFAULT_CACHE).folder == expected
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)  # As for a container's unnamed user.
    assert store.open_store(store.DEFAULT_CACHE) is None


def test_the_oldest_entries_make_room(folder, monkeypatch):
    monkeypatch.setenv("FSM_GUIDE_CACHE_SIZE", "200 kB")
    assert not is_hit(folder)
    for n in range(150):
        fg.compile(fg.Regex(f"{n}[a-z]{{9}}"), VOCABULARY, cache=folder)
    restart(folder)
    assert 100_000 < database.size_on_disk(folder) <= 200_000
    assert is_hit(folder, fg.Regex("149[a-z]{9}"))
    assert [is_hit(folder), is_hit(folder)] == [False, True]


def test_an_evicted_shared_table_is_a_quiet_miss(folder):
    is_hit(folder)
    sql(folder, "DELETE FROM Cache WHERE key LIKE 'shared-%'")
    assert [is_hit(folder), is_hit(folder)] == [False, True]


@pytest.mark.parametrize("kind", ["index", "shared"])
def test_a_damaged_entry_costs_a_warning_and_a_compile(folder, kind):
    is_hit(folder)
    sql(folder, "UPDATE Cache SET value = zeroblob(length(value)) WHERE key LIKE ?", f"{kind}-%")
    with one_warning("damaged"):
        assert [is_hit(folder), is_hit(folder)] == [False, True]


def test_an_entry_under_the_wrong_key_is_not_served(folder):
    is_hit(folder, fg.Regex("a"))
    [(other,)] = sql(folder, "SELECT value FROM Cache")
    is_hit(folder)
    sql(folder, "UPDATE Cache SET value = ? WHERE key LIKE 'index-%'", other)
    with one_warning():
        assert not is_hit(folder)


def test_damage_anywhere_in_the_database_is_survived(folder):
    expected = fg.compile(SCHEMA, VOCABULARY, cache=folder)._program
    restart(folder)
    clean, rng = database_in(folder).read_bytes(), random.Random(0)
    for page in range(0, len(clean), 4096):
        at = page + rng.choice([rng.randrange(120), 4095 - rng.randrange(200)])
        for data in (clean[:at], clean[:at] + rng.randbytes(16) + clean[at + 16 :]):
            restart(folder)
            database_in(folder).write_bytes(data)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                programs = [fg.compile(SCHEMA, VOCABULARY, cache=folder)._program for _ in "123"]
            assert len(caught) <= 1
            for program in programs:
                assert program.code.tobytes() == expected.code.tobytes()
                assert program.pool.tobytes() == expected.pool.tobytes()


def test_a_ruined_database_is_started_afresh(folder):
    is_hit(folder)
    restart(folder)
    database_in(folder).write_bytes(b"no database" * 1000)
    with one_warning("emptied"):
        assert [is_hit(folder), is_hit(folder)] == [False, True]


def test_a_locked_cache(folder, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    is_hit(folder)
    restart(folder)
    with contextlib.closing(sqlite3.connect(database_in(folder))) as holder, one_warning("locked"):
        holder.execute("BEGIN EXCLUSIVE")
        assert not is_hit(folder, fg.Regex("a")) and not is_hit(folder, fg.Regex("a"))
    restart(folder)
    assert is_hit(folder)


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    with one_warning():
        assert [is_hit(folder), is_hit(folder)] == [False, False]
    assert folder.read_text() == "a file"


@pytest.mark.parametrize("is_new", [True, False])
def test_a_full_disk(folder, is_new):
    is_hit(None if is_new else folder)
    with one_warning(), forgery.full_disk(1000):
        assert not is_hit(folder, fg.Regex("a")) and not is_hit(folder, fg.Regex("b"))
    restart(folder)
    assert [is_hit(folder), is_hit(folder)] == [not is_new, True]


def compile_together(folder, barrier, number):
    warnings.simplefilter("error", fg.FsmGuideWarning)
    barrier.wait()
    for constraint in (SCHEMA, fg.Regex(str(number)), SCHEMA):
        index = fg.compile(constraint, VOCABULARY, cache=folder)
    assert index.from_cache and accepts(index, '{"a": ""}')


def test_sixteen_processes_create_one_cache(folder, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 60)  # The machine may be busy.
    is_hit(folder.with_name("other")), is_hit(folder.with_name("other"))  # Loads the kernels.
    is_hit(None, fg.Regex("a"))
    barrier = FORK.Barrier(16)
    processes = [
        FORK.Process(target=compile_together, args=(folder, barrier, n)) for n in range(16)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 16
    assert all(is_hit(folder, fg.Regex(str(number))) for number in range(16))


def die_while_writing(folder, n_steps):
    """Be killed after SQLite has taken so many steps of a write that overflows its memory."""
    opened = store.open_store(folder)
    connection = opened._open()._con
    connection.execute("PRAGMA cache_size=2")
    connection.set_progress_handler(lambda: os.kill(os.getpid(), signal.SIGKILL), n_steps)
    for n in range(1000):
        opened.put(f"key {n}", bytes([n % 256]) * 300_000)


@pytest.mark.parametrize("n_steps", [3, 30, 60, 100, 300])
def test_a_writer_that_is_killed(folder, n_steps):
    is_hit(folder)
    writer = FORK.Process(target=die_while_writing, args=(folder, n_steps))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert is_hit(folder)
    opened = store.open_store(folder)
    for n in range(5):
        assert opened.get(f"key {n}") in (None, bytes([n]) * 300_000)
    assert [is_hit(folder, fg.Regex("a")), is_hit(folder, fg.Regex("a"))] == [False, True]


class Trap:
    """Makes a folder if it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    "plant",
    [
        "UPDATE Cache SET mode = 4, value = :trap",
        "UPDATE Cache SET mode = 4, value = NULL, filename = :outside",
        "UPDATE Cache SET mode = 2, value = NULL, filename = '../../outside'",
        "UPDATE Cache SET filename = :outside, expire_time = 1",
        "UPDATE Cache SET key = :trap, raw = 0, filename = :outside WHERE rowid = 1",
        "INSERT INTO Settings VALUES ('_directory', :outside), ('sqlite_x; y', :trap)",
        "INSERT INTO Settings VALUES ('disk__directory', :outside), ('_disk', :trap)",
    ],
)
@pytest.mark.filterwarnings("ignore::fsm_guide.FsmGuideWarning")
def test_planted_rows_are_never_unpickled_or_followed(folder, tmp_path, plant):
    trap, outside = pickle.dumps(Trap(tmp_path / "sprung")), tmp_path / "outside"
    outside.write_bytes(trap)
    for use in (is_hit, *(lambda f, c=c: command(f, c) for c in ("verify", "prune --max-size 0"))):
        is_hit(folder)
        restart(folder)
        with contextlib.closing(sqlite3.connect(database_in(folder))) as connection, connection:
            connection.execute(plant, {"trap": trap, "outside": str(outside)})
        use(folder)
        assert command(folder, "clear").exit_code == 0
    assert sorted(os.listdir(tmp_path)) == ["cache", "outside"]
    assert outside.read_bytes() == trap


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["cache.db", "cache.db-wal", "cache.db-shm", "cache.db-journal"])
def test_planted_links_are_not_followed(folder, tmp_path, link, name):
    (outside := tmp_path / "outside").touch()
    database_in(folder).parent.mkdir(parents=True)
    link(outside, database_in(folder).with_name(name))
    with one_warning("link"):
        assert [is_hit(folder), is_hit(folder)] == [False, True]
    assert outside.read_bytes() == b""


def test_a_linked_subfolder_is_left_alone(folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "cache.db").write_text("precious")
    folder.mkdir()
    database_in(folder).parent.symlink_to(outside)
    with one_warning():
        assert not is_hit(folder)
    assert command(folder, "clear").exit_code == 1
    assert [path.read_text() for path in outside.iterdir()] == ["precious"]


def command(folder, line=""):
    restart(folder)
    return CliRunner().invoke(app, ["cache", *line.split(), "--cache", str(folder)])


def test_the_commands_do_not_make_a_cache(folder):
    assert [command(folder, c).exit_code for c in ("", "show", "verify", "prune", "clear")] == [
        0
    ] * 5
    assert not folder.exists()


def test_show_verify_prune_and_clear(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cached, "compiler_version", lambda: "another")
        is_hit(folder, fg.Regex("old"))
    for pattern in "abc":
        is_hit(folder, fg.Regex(pattern))
    (folder / "notes").write_text("the user's")
    assert "indexes  4 (1 of other releases)" in command(folder).stdout
    sql(folder, "UPDATE Cache SET value = x'00' WHERE rowid = 2")
    runs = [command(folder, "verify") for _ in range(2)]
    assert [(run.exit_code, run.stdout.split()[1::2]) for run in runs] == [
        (1, ["3", "1"]),
        (0, ["2", "0"]),
    ]
    assert "removed  1\n" in command(folder, "prune").stdout
    assert is_hit(folder, fg.Regex("c"))
    assert "must be a size" in command(folder, "prune --max-size big").stderr
    assert "removed  2\n" in command(folder, "prune --max-size 1kB").stdout
    assert command(folder, "clear").exit_code == 0
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["notes"]
