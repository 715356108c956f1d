"""One output while it is written, for `for` and for `async for`.

The model runs only while a reader waits for it, so a reader that stops has stopped the model.
"""

import asyncio
import codecs
import collections
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar

from fsm_guide.chat.output.parts import Parts
from fsm_guide.integrations.transformers.job import Batch, Job
from fsm_guide.results.events import Announcer, Event, finished_in, value_so_far
from fsm_guide.results.result import Result, spell

_Item = TypeVar("_Item")


class _Output:
    """`step` may run in any thread. Only `catch_up` changes `parts`, in the reader's own."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._batch: Batch | None = None
        self._lock = threading.Lock()  # A pass goes on when the task that awaits it is cancelled.
        self._written = b"", False
        self.result: Result | None = None
        self.parts = Parts(job.requests[0].index.constraint)

    def step(self) -> None:
        with self._lock:
            if self.result is not None:
                return
            if self._batch is None:
                self._batch = self._job.begin(self._job.after_free_text(self._job.requests))
            is_running, (row,) = self._batch.step(), self._batch.rows
            self._written = b"".join(spell(row.vocabulary, row.token_ids)), row.has_ended
            if not is_running:
                (self.result,) = self._job.finish(self._batch)

    def catch_up(self) -> Result | None:
        """Feed `parts` what has been written. Return the result, if that is all."""
        result = self.result
        data, has_ended = self._written
        self.parts.feed(data[len(self.parts.text) :], has_ended=has_ended)
        return result


class Reader(Iterator[_Item], AsyncIterator[_Item]):
    """Gives what `news` finds after each step, and then raises the output's error, if any."""

    def __init__(self, output: _Output, news: Callable[[], Iterable[_Item]]) -> None:
        self._output, self._news = output, news
        self._items: collections.deque[_Item] = collections.deque()
        self._has_stopped = False

    def __next__(self) -> _Item:
        while self._must_wait():
            self._output.step()
        if not self._items:
            raise StopIteration
        return self._items.popleft()

    async def __anext__(self) -> _Item:
        while self._must_wait():
            await asyncio.to_thread(self._output.step)
        if not self._items:
            raise StopAsyncIteration
        return self._items.popleft()

    def _must_wait(self) -> bool:
        if self._items or self._has_stopped:
            return False
        result = self._output.catch_up()
        self._items.extend(self._news())
        if result is not None and not self._items:
            self._has_stopped = True
            result.raise_for_status()
        return not (self._items or self._has_stopped)


class Stream(Reader[str]):
    """Pieces of whole characters. If the output is cut off or invalid, the error follows them."""

    def __init__(self, job: Job) -> None:
        output = _Output(job)
        super().__init__(output, _Pieces(output.parts).news)
        self._parts = output.parts
        self._events = Reader(output, Announcer(output.parts).news)

    def events(self) -> Reader[Event]:
        """Say, in place of the pieces, when thought, answer and each call begin, grow and end."""
        return self._events

    @property
    def partial(self) -> Any:
        """The value so far of the answer or the latest call. None until there is one."""
        parts = [part for part in self._parts.found if part.kind != "thought"]
        return value_so_far(self._parts, parts[-1]) if parts else None

    @property
    def finished(self) -> dict[str, Any]:
        """The values that will not change any more, by JSON Pointer, as they have ended."""
        found = (finished_in(self._parts, part) for part in self._parts.found)
        return {pointer: value for each in found for pointer, value in each.items()}

    @property
    def result(self) -> Result:
        """The outcome. Whatever has not been written yet is written first."""
        while (result := self._output.catch_up()) is None:
            self._output.step()
        return result


class _Pieces:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._n_sent = parts, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def news(self) -> Iterator[str]:
        new, self._n_sent = self._parts.text[self._n_sent :], len(self._parts.text)
        if piece := self._decoder.decode(new):
            yield piece
