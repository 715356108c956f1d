"""Several bundles at once, and a new one at the path of a running server."""

import concurrent.futures
import itertools
import os
import runpy
import shutil
import threading
from pathlib import Path

import forgery
import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg
from fsm_guide.integrations.servers import start_compiler
from fsm_guide.storage.bundle_file import BundleFile

VOCABULARY = forgery.vocabulary()
SAMPLES = Path(__file__).parent.parent / "samples"


def release(*words, vocabulary=VOCABULARY):
    """Return the bytes of a bundle with a constraint for each word."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        made = fg.compile_many(map(fg.Regex, words), vocabulary, executor=thread, cache=None)
    return made._file.data


def rename(path, data):
    path.with_suffix(".new").write_bytes(data)
    os.replace(path.with_suffix(".new"), path)


def overwrite(path, data):
    with open(path, "wb", buffering=0) as stream:
        for at in range(0, len(data), 64):
            stream.write(data[at : at + 64])


@pytest.fixture(params=["compile", "BackgroundCompiler"])
def server(request):
    """Return a function that starts a server: a function that says whether it serves a word."""

    def start(bundle):
        options = {"bundle": bundle, "bundle_only": True}
        compiler = fg.BackgroundCompiler(VOCABULARY, **options)
        request.addfinalizer(compiler.close)

        def serves(word):
            try:
                if request.param == "compile":
                    return accepts(fg.compile(fg.Regex(word), VOCABULARY, **options), word)
                return accepts(compiler.submit(fg.Regex(word)).result(60), word)
            except fg.ConstraintError:
                return False

        return serves

    return start


def test_each_bundle_of_a_list_is_searched(server, tmp_path):
    rename(tmp_path / "new", release("a", "b"))
    rename(tmp_path / "old", release("b", "c"))
    serves = server([tmp_path / "new", fg.Bundle(tmp_path / "old", VOCABULARY)])
    assert [*map(serves, "abcd")] == [True, True, True, False]


def test_the_environment_lists_bundles(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a", "b", f"10{os.pathsep}00")]
    for path, word in zip(paths, "abc", strict=True):
        rename(path, release(word))
    monkeypatch.setenv("FSM_GUIDE_BUNDLE_ONLY", "1")
    for setting, words in ((f"{paths[0]}{os.pathsep}{paths[1]}", "ab"), (str(paths[2]), "c")):
        monkeypatch.setenv("FSM_GUIDE_BUNDLE", setting)
        with start_compiler(VOCABULARY) as compiler:
            assert [w for w in "abc" if not compiler.submit(fg.Regex(w)).exception()] == [*words]


@pytest.mark.parametrize("write", [rename, overwrite])
@pytest.mark.parametrize("fault", ["empty", "cut", "flipped", "another vocabulary", "removed"])
def test_a_damaged_bundle_leaves_the_old_one_in_use(server, tmp_path, write, fault, caplog):
    path, good = tmp_path / "app", release("b", "c")
    rename(path, release("a", "b", "unused"))
    serves = server(path)
    assert serves("a")
    at = good.rindex(b'"pattern"') - 40  # In the tables of the last index.
    bad = {
        "cut": good[:-8],
        "flipped": good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :],
        "another vocabulary": release("c", vocabulary=toy_vocabulary()),
    }
    path.unlink() if fault == "removed" else write(path, bad.get(fault, b""))
    assert [*map(serves, ["c", "a", "b", "unused", "c"])] == [False, True, True, True, False]
    assert caplog.text.count("The last bundle stays in use") == 1
    write(path, good)
    assert [*map(serves, "cba")] == [True, True, False]


@pytest.mark.parametrize("write", [rename, overwrite])
def test_a_rollout_under_load_fails_no_request(server, tmp_path, write):
    """Each release is the next letter. Clients of the newest two keep asking, and nothing fails."""
    new, old = tmp_path / "new", tmp_path / "old"
    releases = {word: release(word, "always") for word in "abcde"}
    rename(new, releases["a"])
    rename(old, releases["a"])
    serves, wanted, failed = server([new, old]), ["a"], []
    assert serves("a")
    rounds = threading.Barrier(5, timeout=60)
    is_over = threading.Event()

    def client():
        for _ in range(len(releases) - 1):
            rounds.wait()
            while not is_over.is_set():
                failed.extend(word for word in ("always", *wanted) if not serves(word))
            rounds.wait()

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(client) for _ in range(4)]
        for last, word in itertools.pairwise(releases):
            wanted[:] = [last]
            is_over.clear()
            rounds.wait()
            try:
                write(old, releases[last])
                write(new, releases[word][:-8])
                assert not serves(word)
                write(new, releases[word])
                wanted.append(word)
                assert serves(word) and serves(last)
            finally:
                is_over.set()
            rounds.wait()
        assert [each.result() for each in clients] == [None] * 4 and not failed


@pytest.mark.parametrize("most_copied", [0, 2**20])
def test_no_hit_waits_for_a_check(tmp_path, monkeypatch, most_copied):
    monkeypatch.setattr("fsm_guide.rollout._MOST_COPIED", most_copied)
    rename(tmp_path / "app", release("a"))
    may_end, verify = threading.Event(), BundleFile.verify
    monkeypatch.setattr(BundleFile, "verify", lambda *a: may_end.wait(60) and verify(*a))
    with fg.BackgroundCompiler(VOCABULARY, bundle=tmp_path / "app", bundle_only=True) as compiler:
        rename(tmp_path / "app", release("b"))
        dropped, waiting, hit = (compiler.submit(fg.Regex(word)) for word in "bba")
        assert accepts(hit.result(0), "a") and not waiting.done() and dropped.cancel()
        may_end.set()
        assert accepts(waiting.result(60), "b")


def test_a_server_can_go_back_to_a_bundle_of_an_older_format(tmp_path):
    rename(tmp_path / "app", release("a"))
    with fg.BackgroundCompiler(VOCABULARY, bundle=tmp_path / "app", bundle_only=True) as compiler:
        shutil.copy(SAMPLES / "v2.bundle", tmp_path / "app")
        assert accepts(compiler.submit(forgery.constraints()["regex"]).result(120), "ab12")


@pytest.mark.parametrize(
    ("bundle", "message"), [([], "beside a bundle"), ([None], "must name a file"), ([[]], "a file")]
)
def test_a_bad_list(bundle, message):
    with pytest.raises(fg.UsageError, match=message):
        fg.compile(fg.Regex("a"), VOCABULARY, bundle=bundle, bundle_only=True)


def test_the_example(smollm2, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rollout.py"))
    assert capsys.readouterr().out.count("<Index of") == 3
