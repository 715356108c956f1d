"""The background compiler, with real worker processes."""

import asyncio
import concurrent.futures
import gc
import os
import threading

import psutil
import pydantic
import pytest

import fsm_guide as fg
from fsm_guide.workers.process import Worker
from tests.naive import accepts, toy_vocabulary

VOCABULARY = toy_vocabulary(
    '{"', '":', "true", special_tokens={"</think>": 1}, strips_leading_space=True
)
PATIENCE = 600  # Kernels may have to be compiled first.


@pytest.fixture(scope="module")
def compiler():
    with fg.BackgroundCompiler(VOCABULARY, workers=1, cache=None) as compiler:
        yield compiler


class Gate:
    """Records the compiles that reach a worker, and holds up those that mention "held"."""

    def __init__(self, monkeypatch):
        self.sources, self.workers = [], []
        self.reached, self.opened = threading.Event(), threading.Event()
        real = Worker.compile

        def compile(worker, sources):
            (source,) = sources
            self.sources.append(source)
            self.workers.append(worker)
            if "held" in source:
                self.reached.set()
                assert self.opened.wait(PATIENCE)
            return real(worker, sources)

        monkeypatch.setattr(Worker, "compile", compile)

    def hold(self, compiler, name):
        future = compiler.submit(fg.Regex(f"held {name}"))
        assert self.reached.wait(PATIENCE)
        return future


@pytest.fixture
def gate(monkeypatch):
    gate = Gate(monkeypatch)
    yield gate
    gate.opened.set()


def index_of(compiler, constraint):
    return compiler.submit(constraint).result(PATIENCE)


@pytest.mark.parametrize(
    "constraint",
    [
        fg.JsonSchema({"properties": {"a": {"type": "string", "maxLength": 3}}}, whitespace=2),
        fg.JsonSchema({"type": "array", "uniqueItems": True}, defer=True),
        fg.Regex(r"\d+ é"),
        fg.Choice(["yes", "no"]),
        fg.Grammar('root ::= "(" root ")" | "x"'),
        fg.Reasoning(fg.Regex("a+"), max_tokens=2),
        fg.ToolCalls([{"type": "function", "function": {"name": "f"}}]),
    ],
    ids=lambda constraint: type(constraint).__name__,
)
def test_an_index_is_the_one_that_compile_gives(compiler, constraint, tmp_path):
    index, plain = index_of(compiler, constraint), fg.compile(constraint, VOCABULARY, cache=None)
    index.save(tmp_path / "background")
    plain.save(tmp_path / "plain")
    assert (tmp_path / "background").read_bytes() == (tmp_path / "plain").read_bytes()
    assert index.constraint is constraint
    assert index.vocabulary is VOCABULARY
    assert type(index.guide()) is type(plain.guide())
    assert not index.from_cache


def test_no_mask_is_built_in_the_servers_process(compiler, monkeypatch):
    monkeypatch.setattr("fsm_guide.compiler.build", None)
    assert accepts(index_of(compiler, fg.Regex("elsewhere")), "elsewhere")


def test_equal_requests_share_a_compile_but_cancel_alone(compiler, gate):
    first = gate.hold(compiler, "shared")
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        others = list(threads.map(compiler.submit, [fg.Regex("held shared") for _ in range(8)]))
    assert first.cancel()
    gate.opened.set()
    assert all(accepts(future.result(PATIENCE), "held shared") for future in others)
    again = compiler.submit(fg.Regex("held shared"))
    assert again.done()
    assert again.result().from_cache
    assert len(gate.sources) == 1


def test_a_request_that_nobody_waits_for_is_not_compiled(compiler, gate):
    gate.hold(compiler, "first")
    assert compiler.submit(fg.Regex("dropped")).cancel()
    gate.opened.set()
    index_of(compiler, fg.Regex("kept"))
    assert not any("dropped" in source for source in gate.sources)


def test_each_request_keeps_its_own_python_type(compiler):
    models = [pydantic.create_model("Same", a=(int, ...)) for _ in range(2)]
    for model in models:
        index = index_of(compiler, fg.JsonSchema(model))
        assert type(index.constraint.parse('{"a": 1}')) is model
    assert index.from_cache


def test_a_bad_request_fails_alone_with_the_error_of_compile(compiler):
    bad = [
        fg.JsonSchema({"properties": {"a": {"type": "txet"}}}),
        fg.JsonSchema({"type": "integer", "minimum": 2, "maximum": 1}),
        fg.Grammar("root ::= missing"),
    ]
    futures = [compiler.submit(constraint) for constraint in [*bad, fg.Regex("good")]]
    for constraint, future in zip(bad, futures, strict=False):
        with pytest.raises(fg.ConstraintError) as expected:
            fg.compile(constraint, VOCABULARY, cache=None)
        error = future.exception(PATIENCE)
        assert (type(error), error.args) == (expected.type, expected.value.args)
    assert accepts(futures[-1].result(PATIENCE), "good")


def test_asyncio_awaits_a_future_while_the_loop_runs_on(compiler, gate):
    async def main():
        held = gate.hold(compiler, "async")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(compiler.submit(fg.Regex("held async")), 0.01)
        asyncio.get_running_loop().call_soon(gate.opened.set)
        requests = [held, compiler.submit(fg.JsonSchema(False))]
        return await asyncio.gather(*requests, return_exceptions=True), await held

    (index, error), again = asyncio.run(main())
    assert accepts(index, "held async")
    assert again is index
    assert isinstance(error, fg.UnsatisfiableError)


def test_a_worker_that_dies_fails_one_request_and_is_replaced(compiler, gate):
    doomed = gate.hold(compiler, "doomed")
    waiting = compiler.submit(fg.Regex("next"))
    gate.workers[0].kill()
    gate.opened.set()
    assert "ended with status" in str(doomed.exception(PATIENCE))
    assert accepts(waiting.result(PATIENCE), "next")


def test_a_slow_compile_holds_up_no_other_and_close_ends_everything(gate):
    with fg.BackgroundCompiler(VOCABULARY, cache=None) as compiler:
        slow = gate.hold(compiler, "slow")
        index = index_of(compiler, fg.Regex("quick"))
        assert not slow.done()
        slow.add_done_callback(lambda _: gate.opened.set())
    assert isinstance(slow.exception(), fg.UsageError)
    assert [worker.is_alive for worker in gate.workers] == [False, False]
    assert accepts(index, "quick")
    with pytest.raises(fg.UsageError, match="closed"):
        compiler.submit(fg.Regex("quick"))


def test_the_cap_on_memory_and_the_options_of_compile(gate, tmp_path):
    options = {"cache": tmp_path, "limits": fg.Limits(max_states=5000), "max_bytes": 12_000}
    compiler = fg.BackgroundCompiler(VOCABULARY, workers=1, **options)
    for name in "abacab":  # Two fit, so c pushes out b, which was used longer ago than a.
        index = index_of(compiler, fg.Regex(name))
        assert 0 < compiler.nbytes <= 12_000
    assert gate.sources == [fg.Regex(name)._source for name in "abcb"]
    assert index.from_cache
    assert fg.compile(fg.Regex("c"), VOCABULARY, cache=tmp_path).from_cache

    assert index_of(compiler, fg.Regex("[ab]*a[ab]{8}")).nbytes > 12_000
    assert compiler.submit(fg.Regex("a")).done()
    with pytest.raises(fg.LimitError, match="max_states=5000"):
        index_of(compiler, fg.Regex("[ab]*a[ab]{13}"))

    # One that is dropped finishes its work, and then its process ends.
    process = psutil.Process(gate.workers[0]._process.pid)
    last = compiler.submit(fg.Regex("last"))
    del compiler
    gc.collect()
    assert accepts(last.result(PATIENCE), "last")
    process.wait(PATIENCE)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_is_told_to_make_its_own(compiler):
    if not (pid := os.fork()):
        try:
            compiler.submit(fg.Regex("child"))
        except fg.UsageError:
            compiler.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
    assert accepts(index_of(compiler, fg.Regex("parent")), "parent")


@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"max_bytes": -1}, {"cache": 3}, {"limits": {"max_states": 1}}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(fg.UsageError, match=next(iter(options))):
        fg.BackgroundCompiler(VOCABULARY, **options)


def test_a_bare_schema_is_refused_at_once(compiler):
    with pytest.raises(fg.UsageError, match="JsonSchema"):
        compiler.submit({"type": "object"})


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "all.bundle"
    with pytest.warns(fg.FsmGuideWarning, match="Refused"):
        fg.compile_many([fg.Regex("yes"), fg.JsonSchema(False)], VOCABULARY, output=path, workers=1)
    return path


def test_a_bundle_is_looked_in_first(bundle, gate):
    with fg.BackgroundCompiler(VOCABULARY, cache=None, bundle=bundle) as compiler:
        assert accepts(compiler.submit(fg.Regex("yes")).result(0), "yes")
        assert accepts(index_of(compiler, fg.Regex("other")), "other")
    assert gate.sources == [fg.Regex("other")._source]


def test_with_bundle_only_a_miss_fails_and_no_process_starts(bundle):
    threads = set(threading.enumerate())
    with fg.BackgroundCompiler(VOCABULARY, bundle=bundle, bundle_only=True) as compiler:
        assert accepts(compiler.submit(fg.Regex("yes")).result(0), "yes")
        for constraint, why in [(fg.Regex("other"), "not in"), (fg.JsonSchema(False), "refused")]:
            with pytest.raises(fg.ConstraintError, match=why):
                compiler.submit(constraint).result(0)
        assert set(threading.enumerate()) <= threads
    with pytest.raises(fg.UsageError, match="closed"):
        compiler.submit(fg.Regex("yes"))
