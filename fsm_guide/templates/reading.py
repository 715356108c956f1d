"""All that has been found out about one template. Each part is worked out when it is needed."""

import functools
import json
import re
from collections.abc import Iterator

from fsm_guide.chat.tool_formats import ToolFormat
from fsm_guide.templates.formats import guesses, spelt_out_in
from fsm_guide.templates.probes import ANSWER, SHAPES, rendered
from fsm_guide.templates.proof import is_proved
from fsm_guide.templates.turns import Turns


class Reading:
    def __init__(self, source: str, variables: str) -> None:
        """`variables` are JSON text, so that they can key a cache."""
        renders = functools.cache(functools.partial(rendered, source, json.loads(variables)))
        self._turns = functools.cache(lambda shape: Turns(renders(shape), source))
        self._shapes = SHAPES if "_call" in source else ()
        self.renders, self.turns = renders(SHAPES[0]), self._turns(SHAPES[0])
        self.agrees_with = functools.cache(self._agrees_with)
        answer = self.turns.get("answer")
        opening = answer.text.partition(ANSWER)[0] if answer else ""
        plain = self.renders["no tools"].text  # Some answers have an opening only beside tools.
        is_kept = re.search(r"\w", opening) and (opening + ANSWER in plain or ANSWER not in plain)
        self.answer_opening = opening if is_kept else ""

    def _with_calls(self) -> Iterator[Turns]:
        """Yield the turns for each way to give calls in which the template shows them."""
        return (turns for turns in map(self._turns, self._shapes) if turns.get("string"))

    @functools.cached_property
    def call(self) -> str:
        """A call as the template writes it; "" if it writes none."""
        turn = next((turns.get("string") for turns in self._with_calls()), None)
        return turn.text + turn.extra if turn else ""

    @functools.cached_property
    def tool_format(self) -> ToolFormat | None:
        if not self.call:  # The template may still tell the model what to write.
            return spelt_out_in(self.renders["prompt"].text)
        proved = (f for turns in self._with_calls() for f in guesses(turns) if is_proved(f, turns))
        return next(proved, None)

    def _agrees_with(self, form: ToolFormat) -> bool:
        if not self.call or form == self.tool_format:
            return True
        return any(is_proved(form, turns) for turns in self._with_calls())
