"""What heavy users do by accident must end in an error, or simply work."""

import _thread
import contextlib
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg
from fsm_guide.runtime.guide import arena_of
from fsm_guide.runtime.kernels.records import CLAIMED

VOCABULARY = toy_vocabulary("[[", "]]", '{"', "ab")
OPEN = VOCABULARY.encode("[")[0]


@pytest.fixture(scope="module")
def index():
    return fg.compile(fg.JsonSchema(True), VOCABULARY, cache=None)


@pytest.mark.parametrize("n_rows", [1, 2, 64])
def test_a_guide_that_two_threads_use_at_once_stays_sound(index, n_rows):
    guide, done, failures = index.guide(), threading.Event(), []
    bitmask = fg.allocate_bitmask(n_rows, len(VOCABULARY))

    def fill():
        while not done.is_set():
            try:
                fg.fill_bitmasks([guide] * n_rows, bitmask)
            except fg.UsageError:
                pass
            except Exception as error:
                failures.append(error)

    interval, thread, n_taken = sys.getswitchinterval(), threading.Thread(target=fill), 0
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for turn in range(30_000):  # The arena has to grow many times.
            with contextlib.suppress(fg.UsageError):
                if turn % 5 == 4 and n_taken:
                    guide.rollback(1)
                    n_taken -= 1
                else:
                    guide.advance(OPEN)
                    n_taken += 1
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert not failures and guide.tokens == [OPEN] * n_taken
    alone = index.guide()
    for _ in range(n_taken):
        alone.advance(OPEN)
    assert np.array_equal(guide.allowed_tokens(), alone.allowed_tokens())


@pytest.mark.parametrize(
    "call",
    [
        lambda guide: guide.advance(OPEN),
        lambda guide: guide.allowed_tokens(),
        lambda guide: guide.rollback(0),
        lambda guide: guide.fork(),
        lambda guide: guide.tokens,
        lambda guide: guide.is_accepting,
        lambda guide: guide.forced_bytes(),
        lambda guide: fg.advance_guides([guide], [OPEN]),
        lambda guide: fg.fill_bitmasks([guide] * 9, fg.allocate_bitmask(9, len(VOCABULARY))),
    ],
)
def test_a_guide_that_a_kernel_has_claimed_refuses_every_call(index, call):
    guide = index.guide()
    arena_of(guide)[CLAIMED] = 1
    with pytest.raises(fg.UsageError, match="another thread"):
        call(guide)
    assert arena_of(guide)[CLAIMED]
    arena_of(guide)[CLAIMED] = 0
    assert guide.tokens == []


@pytest.mark.parametrize("n_rows", [2, 2000])
def test_a_guide_that_is_listed_twice_takes_both_tokens_or_neither(index, n_rows):
    guide = index.guide()
    fg.advance_guides([guide] * n_rows, [OPEN] * n_rows)
    with pytest.raises(fg.TokenError, match=f"row {n_rows}"):
        fg.advance_guides([guide] * (n_rows + 1), [OPEN] * n_rows + [-5])
    assert guide.tokens == [OPEN] * n_rows


@pytest.mark.parametrize("delay", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("pattern", ["[ab]*a[ab]{17}", r"(?u)\w{0,400}"])
def test_ctrl_c_during_a_compile_is_a_keyboard_interrupt(pattern, delay):
    timer = threading.Timer(delay, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        while True:
            fg.compile(fg.Regex(pattern), VOCABULARY, cache=None)
    assert accepts(fg.compile(fg.Regex("(ab)+"), VOCABULARY, cache=None), "abab")


def doubled(times):
    schema = {"type": "null"}
    for _ in range(times):
        schema = {"properties": {"a": schema, "b": schema}}
    return schema


@pytest.mark.parametrize(
    "make",
    [
        fg.JsonSchema,
        fg.check_schema,
        fg.instructions,
        lambda schema: fg.JsonSchema(True, registry={"urn:a": schema}),
        lambda schema: fg.ToolCalls([{"name": "f", "parameters": schema}]),
        lambda schema: fg.StructuralTag({"format": {"type": "json_schema", "json_schema": schema}}),
        lambda schema: fg.from_request({"response_format": {"type": schema}}),
        lambda _: fg.JsonSchema({"enum": ["x" * 10**6] * 10**6}),
        lambda _: fg.Choice(["x" * 10**6] * 10**6),
    ],
)
def test_limits_apply_before_shared_parts_are_written_out(make):
    with pytest.raises(fg.LimitError, match=r"max_input_bytes.*\$ref"):
        make(doubled(40))


def test_a_little_sharing_is_as_good_as_none():
    index = fg.compile(fg.JsonSchema(doubled(4)), VOCABULARY, cache=None)
    assert accepts(index, '{"a": {"b": {}}}')


def test_a_logits_processor_survives_pickling(index):
    torch = pytest.importorskip("torch")
    from fsm_guide.integrations.transformers import LogitsProcessor

    processor = LogitsProcessor([index, None], max_tokens=3, record=True, threshold=0.25)
    inputs = torch.zeros((2, 1), dtype=torch.long), torch.zeros(2, len(VOCABULARY))
    expected = processor(*inputs)
    assert torch.equal(pickle.loads(pickle.dumps(processor))(*inputs), expected)
    assert expected[0].isinf().any() and not expected[1].isinf().any()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["inspect", "--regex", "→ü+"], 0),
        (["inspect", "--regex", "→ü+", "--text", "→→"], 1),
        (["check", "→.json"], 1),
    ],
)
def test_commands_work_on_a_terminal_without_unicode(tmp_path, encoding, arguments, status):
    (tmp_path / "→.json").write_text('{"properties": {"→": {"typ": "string"}}}', "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    command = [sys.executable, "-m", "fsm_guide", *arguments]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert (run.returncode, run.stderr) == (status, b"") and rb"\u2192" in run.stdout
