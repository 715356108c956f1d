"""Finished fields, and streams under asyncio."""

import asyncio
import threading
import weakref

import pytest

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate, stream

NUMBER = {"type": "integer", "minimum": 100, "maximum": 999}
NUMBERS = fg.JsonSchema({"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2})
DIGITS = fg.Regex("[0-9]{6}")


@pytest.fixture(scope="module")
def tiny(tiny_model, smollm2_model):
    return tiny_model(), smollm2_model[1]


async def collected(items):
    return [each async for each in items]


def test_a_stream_shows_only_finished_fields(tiny):
    pieces = stream(*tiny, "Hi", NUMBERS)
    shown = [pieces.finished for _ in pieces]
    first, second = value = pieces.result.value
    assert {} in shown and {"/0": first} in shown
    assert shown[-1] == {"/0": first, "/1": second, "": value}
    assert all(each[at] == shown[-1][at] for each in shown for at in each)


def test_async_for_gives_what_for_does(tiny):
    assert asyncio.run(collected(stream(*tiny, "Hi", NUMBERS))) == [*stream(*tiny, "Hi", NUMBERS)]
    events = asyncio.run(collected(stream(*tiny, "Hi", NUMBERS).events()))
    assert events == [*stream(*tiny, "Hi", NUMBERS).events()]
    cut = stream(*tiny, "Hi", DIGITS, max_new_tokens=3)
    with pytest.raises(fg.TruncatedError):
        asyncio.run(collected(cut))
    assert (asyncio.run(collected(cut)), cut.result.status) == ([], "truncated")


def test_the_model_never_runs_in_the_event_loop_and_stops_with_its_reader(tiny):
    threads = []

    async def read_two():
        pieces = stream(*tiny, "Hi", DIGITS, free_text_tokens=1)
        async for _ in pieces:
            if len(pieces.partial) == 2:
                return weakref.ref(pieces)

    with tiny[0].register_forward_hook(lambda *_: threads.append(threading.current_thread())):
        assert asyncio.run(read_two())() is None  # So its cache is free.
    assert len(threads) == 3 and threading.current_thread() not in threads


def test_a_cancelled_read_loses_nothing(tiny):
    entered, released = threading.Event(), threading.Event()

    def stall(*_):
        entered.set()
        assert released.wait(60)

    async def read():
        pieces = stream(*tiny, "Hi", DIGITS)
        task = asyncio.create_task(collected(pieces))
        await asyncio.to_thread(entered.wait, 60)
        task.cancel()
        await asyncio.wait([task])
        again = asyncio.create_task(collected(pieces))
        await asyncio.sleep(0)
        released.set()
        return task.cancelled(), "".join(await again)

    with tiny[0].register_forward_hook(stall):
        found = asyncio.run(read())
    assert found == (True, generate(*tiny, "Hi", DIGITS).text)
