"""Greedy decoding by three methods at once: free, under our masks, and under llguidance's.

Methods that have written the same tokens share a row of the batch, and so the very same logits.
A row splits where a mask makes them differ.
"""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

import fsm_guide as fg
from benchmarks.accuracy.questions import Question
from benchmarks.cases import HarnessError
from benchmarks.engines.base import Bitmask, Matcher, RefusedError, Settings
from benchmarks.engines.peer_llguidance import Llguidance
from benchmarks.vocabularies import load_tokenizer
from fsm_guide.integrations.chats import encode_prompt
from fsm_guide.integrations.transformers.logits import masked_copy
from fsm_guide.integrations.transformers.prompts import vocabulary_of


@dataclass
class _Output:
    """What one method writes for one question."""

    bitmask: Bitmask
    matcher: Matcher | None = None  # None if it is free.
    refusal: str | None = None
    token_ids: list[int] = field(default_factory=list)
    n_overruled: int = 0  # Steps at which the mask forbade the likeliest token.

    def choose(self, logits: Any) -> int:
        token_id = wanted = int(logits.argmax())
        if self.matcher is not None:
            self.matcher.fill()
            token_id = int(masked_copy(logits[None], self.bitmask).argmax())
            self.matcher.advance(token_id)
        self.n_overruled += token_id != wanted
        self.token_ids.append(token_id)
        return token_id


class Decoder:
    def __init__(self, name: str, max_new_tokens: int) -> None:
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        self._tokenizer.pad_token = self._tokenizer.eos_token
        with contextlib.suppress(fg.UsageError):  # A template that knows no tools is fine.
            if not fg.ToolFormat.detect(self._tokenizer).call.startswith('<tool_call>\n{"name"'):
                raise HarnessError(f"{name} does not call tools in the Hermes format, as is needed")
        device = torch.accelerator.current_accelerator(check_available=True)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="auto" if device else torch.float32
        ).to(device)
        self._vocabulary = vocabulary_of(self._model, self._tokenizer)
        table = load_tokenizer(name).table
        table.eos_token_ids = list(self._vocabulary.eos_token_ids)
        self._llguidance = Llguidance(table, Settings())
        self._max_new_tokens = max_new_tokens

    def prompt_for(self, question: Question) -> list[int]:
        """Return the prompt that `generate` would send."""
        try:
            tools = fg.ToolCalls(question.tools)
            return encode_prompt(self._tokenizer, question.messages, tools)
        except fg.FsmGuideError as error:
            raise HarnessError(f"in the question {question.name!r}: {error}") from None

    def answer(self, questions: Sequence[Question]) -> list[dict[str, Any]]:
        """Return for each question what each method wrote."""
        outputs = list(map(self._outputs_for, questions))
        rows = [[each for each in methods.values() if not each.refusal] for methods in outputs]
        with torch.inference_mode():
            self._decode(list(map(self.prompt_for, questions)), rows)
        return [{name: self._record(each) for name, each in methods.items()} for methods in outputs]

    def _outputs_for(self, question: Question) -> dict[str, _Output]:
        free, ours, theirs = (_Output(fg.allocate_bitmask(1, len(self._vocabulary))) for _ in "123")
        tools = fg.ToolCalls(question.tools)
        try:
            guide = fg.compile(tools, self._vocabulary, cache=None).guide()
            ours.matcher = Matcher(lambda: guide.fill_bitmask(ours.bitmask), guide.advance)
        except fg.FsmGuideError as error:
            ours.refusal = str(error)
        functions = [{"parameters": {}} | each["function"] for each in tools.definitions]
        request = {"tools": [{"function": each} for each in functions], "tool_choice": "auto"}
        try:
            compiled = self._llguidance.compile("tools", json.dumps(request))
            theirs.matcher = self._llguidance.start(compiled, theirs.bitmask)
        except RefusedError as error:
            theirs.refusal = str(error)
        return {"free": free, "fsm_guide": ours, "llguidance": theirs}

    def _decode(self, prompts: list[list[int]], rows: list[list[_Output]]) -> None:
        padded = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt")
        ids, seen = padded.to(self._model.device)["input_ids"], padded["attention_mask"]
        carried: dict[str, Any] = {}
        for _ in range(self._max_new_tokens):
            positions = (seen.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            found = self._model(ids, seen, position_ids=positions, logits_to_keep=1, **carried)
            children: dict[tuple[int, int], list[_Output]] = {}  # By row and token.
            for number, row in enumerate(rows):
                for output in row:
                    token_id = output.choose(found.logits[number, -1].float())
                    if token_id not in self._vocabulary.eos_token_ids:
                        children.setdefault((number, token_id), []).append(output)
            if not children:
                return
            parents, tokens = torch.tensor([*children], device=ids.device).T
            name = "cache" if "cache" in found else "past_key_values"  # It depends on the version.
            carried[name] = found[name]
            if parents.tolist() != list(range(len(rows))):
                carried[name].reorder_cache(parents)
            rows, ids = [*children.values()], tokens[:, None]
            seen = torch.nn.functional.pad(seen[parents], (0, 1), value=1)

    def _record(self, output: _Output) -> dict[str, Any]:
        ids = [each for each in output.token_ids if each not in self._vocabulary.eos_token_ids]
        return {
            "text": self._tokenizer.decode(ids),
            "is_cut_off": not output.refusal and ids == output.token_ids,
            "n_overruled": output.n_overruled,
            "refusal": output.refusal,
        }
