"""`rank`: the likeliest of many labels, by the model's probability of each whole text."""

import heapq
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import torch

import fsm_guide as fg
from fsm_guide._util.arguments import whole_number
from fsm_guide.advice.outline import outline
from fsm_guide.errors import UsageError, VocabularyError
from fsm_guide.integrations.chats import Prompt, encode_prompt
from fsm_guide.integrations.local import constraint_of
from fsm_guide.integrations.transformers import prompts
from fsm_guide.integrations.transformers.network import Network
from fsm_guide.integrations.transformers.options import Options

_SHARE_TOLERANCE = 0.01  # A share is given if unscored labels could lower it by this part at most.


@dataclass(frozen=True, slots=True)
class Ranked:
    text: str
    value: Any
    logprob: float  # The unmasked model's, of the text as the tokenizer splits it, and then EOS.
    share: float | None  # Of the probability of all labels; None if too much of that is unknown.


@dataclass(frozen=True, slots=True)
class Ranking(Sequence[Ranked]):
    """The best labels, in order. The probability of all labels is from `mass` to `max_mass`."""

    labels: tuple[Ranked, ...]
    mass: float
    max_mass: float

    @overload
    def __getitem__(self, at: int) -> Ranked: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Ranked]: ...
    def __getitem__(self, at: int | slice) -> Ranked | Sequence[Ranked]:
        return self.labels[at]

    def __len__(self) -> int:
        return len(self.labels)


def rank(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: Any,
    *,
    top_k: int | None = 5,
    batch_size: int = 32,
    chat: bool = True,
    chat_template_kwargs: Mapping[str, Any] | None = None,
) -> Ranking:
    """Return the `top_k` likeliest texts of a `Choice` or an enum, or with None all of them.

    The result is that of scoring every label, but a label is dropped as soon as its first tokens
    are less likely than the best whole ones. A forward pass takes `batch_size` rows at most.
    """
    prompts.check_pair(model, tokenizer)
    Options(chat=chat, chat_template_kwargs=chat_template_kwargs)  # Checks them.
    batch_size = whole_number(batch_size, "batch_size", 1)
    if isinstance(constraint, fg.Index):
        constraint = constraint.constraint
    elif isinstance(constraint, list | tuple | set | frozenset):
        raise UsageError("to rank a list of texts, wrap it: fg.Choice(labels)")
    constraint = constraint_of(constraint)
    texts = _texts_of(constraint)
    n_best = len(texts) if top_k is None else whole_number(top_k, "top_k", 1)
    vocabulary = prompts.vocabulary_of(model, tokenizer)
    ids = encode_prompt(tokenizer, prompt, chat=chat, chat_template_kwargs=chat_template_kwargs)
    network = Network(model, [ids])
    search = _Search(network, _trie_of(texts, vocabulary, network), vocabulary.eos_token_ids)
    with torch.inference_mode():
        search.run(n_best, batch_size)

    scored = _log_sum([logprob for logprob, _ in search.scored])
    bound = _log_sum([scored, *(-prefix.cost for prefix in search.frontier)])
    is_known = bound - scored <= _SHARE_TOLERANCE
    labels = []
    for logprob, label in sorted(search.scored, key=lambda each: (-each[0], each[1]))[:n_best]:
        text = texts[label]
        value = constraint.parse(text) if isinstance(constraint, fg.JsonSchema) else text
        labels.append(
            Ranked(text, value, logprob, math.exp(logprob - scored) if is_known else None)
        )
    return Ranking(tuple(labels), min(math.exp(scored), 1.0), min(math.exp(bound), 1.0))


def _texts_of(constraint: fg.Constraint) -> list[str]:
    if isinstance(constraint, fg.Choice):
        return list(dict.fromkeys(constraint.choices))
    if isinstance(constraint, fg.JsonSchema):
        root = outline(constraint)
        if root.literals and not any(root.values[1:]):
            return [json.dumps(value, ensure_ascii=False) for value in root.literals]
    raise UsageError(
        "rank takes a Choice, or a schema or a type that lists its strings or numbers, such as an "
        f"enum or a Literal. This is {constraint!r:.100}"
    )


@dataclass(slots=True)
class _Node:
    """The labels that begin with the same tokens."""

    children: dict[int, "_Node"] = field(default_factory=dict)
    label: int | None = None  # The one that ends here.


def _trie_of(texts: list[str], vocabulary: fg.Vocabulary, network: Network) -> _Node:
    root = _Node()
    for label, text in enumerate(texts):
        lead = " " if text and vocabulary.strips_leading_space else ""
        try:
            token_ids = vocabulary.encode(lead + text)
        except VocabularyError as error:
            raise VocabularyError(f"in the label {text!r:.60}, {error}") from None
        if max(token_ids, default=0) >= network.n_embeddings:
            raise VocabularyError(f"the label {text!r:.60} has a token that the model lacks")
        if network.n_left is not None and len(token_ids) > network.n_left:
            raise UsageError(f"after this prompt, the model's context has no room for {text!r:.60}")
        node = root
        for token_id in token_ids:
            node = node.children.setdefault(token_id, _Node())
        node.label = label
    return root


class _Prefix(NamedTuple):
    """A node whose probability is known, and bounds that of every label below it."""

    cost: float  # Minus its log-probability.
    token_ids: list[int]  # No two are equal, so a comparison never reaches the node.
    node: _Node


class _Search:
    """Goes down the trie, likeliest nodes first. `network` holds the prompt's cache."""

    def __init__(self, network: Network, root: _Node, eos_token_ids: Sequence[int]) -> None:
        self._network, self._eos = network, list(eos_token_ids)
        self.frontier = [_Prefix(0.0, [], root)]  # An arena.
        self.scored: list[tuple[float, int]] = []  # Log-probabilities and labels.

    def run(self, n_best: int, batch_size: int) -> None:
        self._expand(self.frontier.pop(), self._network.logits([[]], [0])[0, 0])
        while True:
            is_short = len(self.scored) < n_best
            floor = -math.inf if is_short else heapq.nlargest(n_best, self.scored)[-1][0]
            prefixes: list[_Prefix] = []
            while self.frontier and -self.frontier[0].cost >= floor and len(prefixes) < batch_size:
                prefixes.append(heapq.heappop(self.frontier))
            if not prefixes:
                return
            self._run(prefixes)

    def _run(self, prefixes: list[_Prefix]) -> None:
        """Rows of one depth share a pass, which then has no logits that nobody reads."""
        for depth in {len(prefix.token_ids) for prefix in prefixes}:
            rows = [prefix for prefix in prefixes if len(prefix.token_ids) == depth]
            outputs = [prefix.token_ids + list(_chain_below(prefix)) for prefix in rows]
            positions = list(range(depth, max(map(len, outputs)) + 1))
            logits = self._network.branched(len(rows)).logits(outputs, positions)
            for prefix, output, columns in zip(rows, outputs, logits, strict=True):
                for token_id, column in zip(output[depth:], columns, strict=False):
                    cost = prefix.cost - float(column.log_softmax(0)[token_id])
                    prefix = _Prefix(
                        cost, [*prefix.token_ids, token_id], prefix.node.children[token_id]
                    )
                self._expand(prefix, columns[len(output) - depth])

    def _expand(self, prefix: _Prefix, logits: Any) -> None:
        logprobs, children = logits.log_softmax(0), prefix.node.children
        if prefix.node.label is not None:
            eos = [token_id for token_id in self._eos if token_id < len(logprobs)]
            self.scored.append((float(logprobs[eos].logsumexp(0)) - prefix.cost, prefix.node.label))
        for token_id, logprob in zip(children, logprobs[list(children)].tolist(), strict=True):
            child = _Prefix(
                prefix.cost - logprob, [*prefix.token_ids, token_id], children[token_id]
            )
            heapq.heappush(self.frontier, child)


def _chain_below(prefix: _Prefix) -> Iterator[int]:
    """Yield tokens that all labels below `prefix` go on with.

    A row is fed from its start, so it may nearly double: a long label then takes few passes.
    """
    node = prefix.node
    for _ in prefix.token_ids[1:]:
        if node.label is not None or len(node.children) != 1:
            return
        ((token_id, node),) = node.children.items()
        yield token_id


def _log_sum(logprobs: list[float]) -> float:
    return float(torch.tensor(logprobs, dtype=torch.float64).logsumexp(0))
