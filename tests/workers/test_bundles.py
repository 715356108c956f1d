"""`compile_many`, and the bundles that it makes."""

import concurrent.futures
import gc
import multiprocessing
import os
import pickle
import random
import signal
import weakref

import forgery
import pydantic
import pytest
import tokenizer_files
from naive import accepts, toy_vocabulary
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide import compiler
from fsm_guide.cli.app import app
from fsm_guide.storage import cached, index_file
from fsm_guide.workers import tasks
from fsm_guide.workers.process import Worker

VOCABULARY = forgery.vocabulary()
GOOD = forgery.constraints()
BAD = {"never": fg.JsonSchema(False), "typo": fg.JsonSchema({"minLength": "one"})}
ALL = GOOD | BAD | {f"n{n}": fg.JsonSchema({"maxLength": n, "format": "date"}) for n in range(70)}

pytestmark = pytest.mark.filterwarnings("ignore:Refused")


def make(constraints=ALL, output=None, **options):
    """Compile on a thread, which is quickest to start."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        options = {"cache": None, "executor": thread} | options
        return fg.compile_many(constraints, VOCABULARY, output=output, **options)


def bytes_of(bundle):
    return bytes(bundle._file.data[:])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundles") / "all.bundle"
    with pytest.warns(fg.FsmGuideWarning, match="Refused: never, typo;"):
        make(output=path)
    return path


@pytest.fixture
def built(monkeypatch):
    """The constraints that this process compiles during the test."""
    constraints, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda *a: constraints.append(a[0]) or build(*a))
    return constraints


def test_a_bundle_holds_what_compile_gives(path):
    bundle = fg.Bundle(path, VOCABULARY)
    assert list(bundle) == sorted(ALL.keys() - BAD.keys())
    for name, index in bundle.items():
        alone = fg.compile(ALL[name], VOCABULARY, cache=None)
        assert index_file.encode(index._contents) == index_file.encode(alone._contents)
    assert bundle["regex"] is bundle["regex"] and accepts(bundle["regex"], "abé12")
    assert bundle.refused.keys() == BAD.keys() and "#/minLength" in bundle.refused["typo"]
    assert "typo" not in bundle and bundle.get("typo") is None
    with pytest.raises(KeyError, match="refused.*#/minLength"):
        bundle["typo"]
    with pytest.raises(fg.FsmGuideError, match="Is it 'regex'"):
        bundle["regexp"]


def test_tables_are_stored_once(path):
    bundle = fg.Bundle(path, VOCABULARY)
    assert not path.stat().st_mode & 0o222
    pool = bundle["n1"]._program.shared[0]
    assert sum(pool in index._program.shared for index in bundle.values()) > 1
    assert path.read_bytes().count(pool.words.tobytes()) == 1


def test_a_list_is_named_by_position_and_repeats_are_compiled_once(built):
    bundle = make(fg.Regex("ab"[n % 2]) for n in range(12))
    assert [index.constraint.pattern for index in bundle.values()] == ["a", "b"] * 6
    assert list(bundle) == [str(n) for n in range(12)] and len(built) == 2
    assert not make([]) and not make({}).refused


def test_the_bytes_depend_on_neither_order_nor_cache(path, tmp_path):
    for _ in ("cold", "warm"):
        assert bytes_of(make(dict(reversed(ALL.items())), cache=tmp_path)) == path.read_bytes()


def test_local_processes_give_the_same_bytes_though_one_is_killed(path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    calls, compile_source = iter(range(1000)), Worker.compile

    def compile_or_die(worker, source):
        if next(calls) == 20:
            worker.kill()
        return compile_source(worker, source)

    monkeypatch.setattr(Worker, "compile", compile_or_die)
    assert bytes_of(make(executor=None, workers=2)) == path.read_bytes()


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(path, tmp_path, monkeypatch):
    from benchmarks.bundle import loopback_cluster

    with loopback_cluster(2) as client:
        with monkeypatch.context() as patch, pytest.raises(fg.UsageError, match="another release"):
            patch.setattr("fsm_guide.workers.cluster.compiler_version", lambda: "another")
            make(executor=client)
        monkeypatch.chdir(tmp_path)
        tokenizer_files.byte_level().save("toy.json")
        (tmp_path / "a.regex").write_text("a+")
        line = f"compile a.regex -t toy.json -o a --no-cache --scheduler {client.scheduler.address}"
        assert "(1 compiled" in CliRunner().invoke(app, line.split()).stdout
        victims, decoded = [min(client.run(os.getpid).values())], tasks.decoded

        def kill_after_a_reply(*arguments):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)
            return decoded(*arguments)

        monkeypatch.setattr(tasks, "decoded", kill_after_a_reply)
        assert bytes_of(make(executor=client)) == path.read_bytes()
        assert not victims
        assert not any("fsm-guide" in name for name in client.cluster.scheduler.worker_plugins)


def test_a_constraint_that_kills_its_worker_loses_only_itself(path, tmp_path, monkeypatch, built):
    compile_batch = tasks.compile_batch

    def fail_on_one(sources, *job):
        if ALL["n7"]._source in sources:
            raise concurrent.futures.BrokenExecutor("out of memory")
        return compile_batch(sources, *job)

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "compile_batch", fail_on_one)
        assert make(output=tmp_path / "a").refused.keys() == {"n7", *BAD}
    built.clear()
    assert bytes_of(make(output=tmp_path / "a")) == path.read_bytes()
    assert built == [ALL["n7"]]


def test_a_rerun_does_only_what_changed(tmp_path, built, monkeypatch):
    def rerun(constraints, **options):
        built.clear()
        bundle = make(constraints, tmp_path / "a", partial=True, **options)
        return bundle, list(built)

    first, _ = rerun(GOOD | BAD)
    changed = GOOD | BAD | {"regex": fg.Regex("new"), "renamed": GOOD["regex"]}
    second, compiled = rerun(changed)
    assert compiled == [fg.Regex("new")] and bytes_of(second) == bytes_of(make(changed))
    assert accepts(first["regex"], "ab12")  # The file that it reads was replaced, not changed.
    assert set(rerun(changed, limits=fg.Limits(max_depth=500))[1]) == set(BAD.values())
    monkeypatch.setattr(cached, "compiler_version", lambda: "another")
    assert len(rerun(changed)[1]) == len(changed)


@pytest.mark.parametrize("fault", ["refused", "too slow", "lost worker"])
def test_a_failed_build_leaves_the_old_file_unless_asked(tmp_path, monkeypatch, fault):
    output, options = tmp_path / "a", {}
    before = bytes_of(make(GOOD, output))
    changed = GOOD | {"regex": BAD["never"] if fault == "refused" else fg.Regex("(a|b)*a(a|b){12}")}
    if fault == "too slow":
        options["limits"] = fg.Limits(max_seconds=1e-9)
    if fault == "lost worker":
        monkeypatch.setattr(tasks, "compile_batch", lambda *_: 1 / 0)
    with pytest.warns(fg.FsmGuideWarning, match="Refused: regex.*left as it was; partial=True"):
        bundle = make(changed, output, **options)
    assert list(bundle.refused) == ["regex"] and accepts(bundle["grammar"], "ab")
    assert output.read_bytes() == before and os.listdir(tmp_path) == ["a"]
    make(changed, output, partial=True, **options)
    assert list(fg.Bundle(output, VOCABULARY).refused) == ["regex"]


def test_where_no_file_can_be_lost_the_rest_is_written(tmp_path):
    (tmp_path / "empty").touch()
    for name in ("empty", "new"):
        make({"a": GOOD["regex"]} | BAD, tmp_path / name)
        assert list(fg.Bundle(tmp_path / name, VOCABULARY)) == ["a"]


def test_a_rerun_mends_damage(path, tmp_path):
    data = bytearray(path.read_bytes())
    data[-200] ^= 1
    (tmp_path / "a").write_bytes(data)
    make(output=tmp_path / "a", partial=True)
    assert (tmp_path / "a").read_bytes() == path.read_bytes()


def test_compile_looks_in_the_bundle_first(path, built, tmp_path):
    for bundle in (path, fg.Bundle(path, forgery.vocabulary())):
        index = fg.compile(GOOD["regex"], VOCABULARY, bundle=bundle, cache=tmp_path)
        assert index.from_cache and accepts(index, "ab12")
        for constraint, message in (
            (fg.Regex("x"), "not in the bundle"),
            (BAD["typo"], "minLength"),
        ):
            with pytest.raises(fg.ConstraintError, match=message):
                fg.compile(constraint, VOCABULARY, bundle=bundle, bundle_only=True, cache=tmp_path)
        with pytest.raises(fg.IndexFileError, match="another vocabulary"):
            fg.compile(GOOD["regex"], toy_vocabulary(), bundle=bundle)
    assert not built and not os.listdir(tmp_path)
    assert accepts(fg.compile(fg.Regex("x"), VOCABULARY, bundle=path, cache=None), "x")


def test_a_path_gives_the_bundle_that_is_there_now(tmp_path):
    for pattern in "ab":
        make([fg.Regex(pattern)], tmp_path / "a")
        assert fg.compile(fg.Regex(pattern), VOCABULARY, bundle=tmp_path / "a", bundle_only=True)


def test_a_python_type_keeps_its_parser():
    model = pydantic.create_model("Point", x=(int, ...))
    index = make([fg.JsonSchema(model)]).find(fg.JsonSchema(model))
    assert index.constraint.parse('{"x": 1}') == model(x=1)


def test_flipped_and_cut_bytes_never_give_a_wrong_index(tmp_path):
    clean = make(GOOD | BAD)
    data, rng, n_noticed = bytes_of(clean), random.Random(0), 0
    expected = {name: index_file.encode(index._contents) for name, index in clean.items()}
    for at in [*range(24), *rng.sample(range(24, 1500), 20), *rng.sample(range(len(data)), 60)]:
        flipped = data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        for bad in (flipped, data[:at], data[:at] + data[at + 1 :]):
            (tmp_path / "a").write_bytes(bad)
            try:
                bundle = fg.Bundle(tmp_path / "a", forgery.vocabulary(), mapped=False)
                found = {n: index_file.encode(index._contents) for n, index in bundle.items()}
            except fg.IndexFileError:
                n_noticed += 1
            else:
                assert found == expected and bundle.refused == clean.refused  # It hit padding.
    assert n_noticed > 300


@pytest.mark.parametrize("how", ["empty", "cut", "noise", "another", "shifted", "same"])
def test_a_file_that_is_overwritten_while_open_gives_errors_or_right_masks(path, tmp_path, how):
    data = path.read_bytes()
    (tmp_path / "a").write_bytes(data)
    bundle, whole = fg.Bundle(tmp_path / "a", VOCABULARY), fg.Bundle(path, VOCABULARY, mapped=False)
    guide = bundle["schema"].guide()
    others = {name: fg.JsonSchema({"maxLength": 99, "format": "date"}) for name in ("n7", "n8")}
    replacement = {
        "empty": lambda: b"",
        "cut": lambda: data[: len(data) // 2],
        "noise": lambda: random.Random(0).randbytes(len(data)),
        "another": lambda: bytes_of(make(ALL | others)),
        "shifted": lambda: bytes(8) + data,
        "same": lambda: data,
    }
    (tmp_path / "a").write_bytes(replacement[how]())  # In place, as `cp` does it.
    n_errors = 0
    for name in whole:
        try:
            found = bundle[name]
        except fg.IndexFileError as error:
            n_errors += 1
            assert "overwritten while it was open" in str(error)
        else:
            assert index_file.encode(found._contents) == index_file.encode(whole[name]._contents)
    assert (n_errors == 0) == (how == "same") and bundle["schema"] is guide.index
    assert guide.allowed_tokens().tolist() == whole["schema"].guide().allowed_tokens().tolist()


def test_a_private_copy_needs_its_file_no_more(path, tmp_path):
    (tmp_path / "a").write_bytes(path.read_bytes())
    whole = fg.Bundle(tmp_path / "a", VOCABULARY, mapped=False)
    (tmp_path / "a").write_bytes(b"")
    assert accepts(whole["regex"], "ab12")
    assert accepts(pickle.loads(pickle.dumps(whole))["regex"], "ab12")


def test_memory_follows_the_indexes_in_use(path, monkeypatch):
    monkeypatch.setattr("fsm_guide.bundle._MOST_IDLE", 2)
    bundle = fg.Bundle(path, VOCABULARY)
    in_use = bundle.find(GOOD["schema"])
    others = [weakref.ref(index) for name, index in bundle.items() if name != "schema"]
    gc.collect()
    assert sum(each() is not None for each in others) == 2
    assert bundle["schema"]._contents is in_use._contents


@pytest.mark.parametrize("has_pread", [True, False])
def test_threads_share_a_bundle(path, monkeypatch, has_pread):
    monkeypatch.setattr("fsm_guide.bundle._MOST_IDLE", 0)
    if not has_pread:
        monkeypatch.delattr(os, "pread")
    bundle = fg.Bundle(path, VOCABULARY)
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda name: bundle[name].constraint, [*bundle] * 3))
    assert found == [ALL[name] for name in bundle] * 3


def takes_a_text(bundle):
    assert accepts(bundle["schema"], '{"c": 12, "a": ""}')
    assert accepts(fg.compile(fg.Regex("child"), bundle.vocabulary), "child")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_a_bundle(path, method):
    bundle = fg.Bundle(path, VOCABULARY)
    takes_a_text(bundle)  # The cache's connection is open when the worker starts.
    worker = multiprocessing.get_context(method).Process(target=takes_a_text, args=(bundle,))
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    assert len(pickle.dumps(bundle)) < 10_000 < bundle.nbytes
    takes_a_text(pickle.loads(pickle.dumps(make(GOOD))))


def test_failures_to_write_lose_nothing(path, tmp_path):
    (tmp_path / "a").write_bytes(path.read_bytes())
    with forgery.full_disk(5000), pytest.raises(fg.IndexFileError, match="cannot write"):
        make(GOOD, tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_bytes() == path.read_bytes()
    (tmp_path / "a").write_text("the user's")
    with pytest.raises(fg.UsageError, match="not a bundle"):
        make(GOOD, tmp_path / "a")
    with pytest.raises(fg.IndexFileError, match="cannot write"):
        make(GOOD, tmp_path / "absent" / "a")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make("schema.json"), "dict or a list"),
        (lambda: make({"a": {"type": "string"}}), r"constraints\['a'\] is a dict"),
        (lambda: make({1: fg.Regex("a")}), "must be a str"),
        (lambda: make(executor="127.0.0.1:8786"), "Dask Client"),
        (lambda: make(workers=2), "not both"),
        (lambda: make(executor=None, workers=0), "at least 1"),
        (lambda: make(partial="no"), "True or False"),
        (lambda: make(limits={}), "Limits"),
        (lambda: make([]).find({}), "Constraint"),
        (lambda: fg.compile(fg.Regex("a"), VOCABULARY, bundle_only=True), "beside a bundle"),
        (lambda: fg.compile(fg.Regex("a"), VOCABULARY, bundle="absent"), "cannot read .*absent"),
        (lambda: fg.Bundle(__file__, VOCABULARY), "not a bundle"),
        (lambda: fg.Bundle(os.devnull, VOCABULARY), "not a bundle"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(fg.FsmGuideError, match=message):
        call()
