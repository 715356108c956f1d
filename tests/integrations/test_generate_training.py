"""`masked_logprobs`, against a plain masked softmax and against the sampler's own figures."""

import re
import runpy
from pathlib import Path

import pytest
import torch

import fsm_guide as fg
from benchmarks import training
from fsm_guide.integrations.training import softmax
from fsm_guide.integrations.transformers import generate, stream

A, B, AB, C, EOS = range(5)
TOY = fg.Vocabulary([b"a", b"b", b"ab", b"c", None], [EOS])
LETTERS, WORD = (fg.compile(fg.Regex(each), TOY, cache=None) for each in ("[ab]+c", "abab"))
ROWS = [
    [A, AB, B, C, EOS, C, 99],  # Anything may follow EOS.
    [-100, -100, AB, -100, A, -100, -100],  # A prompt, a gap, and padding after a cut.
    [A, B, AB, EOS, EOS, EOS, EOS],
]
INDEXES = [LETTERS, LETTERS, WORD]
EXAMPLE = Path(__file__).parents[2] / "examples" / "train_with_rewards.py"


def random_logits(width=40, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return (3 * torch.randn(3, 9, width, generator=generator)).to(dtype).requires_grad_()


def plain(logits, temperature):
    """Take the allowed logits out, position by position."""
    logprobs, entropies = torch.zeros(3, 7).double(), torch.zeros(3, 7).double()
    for row, index in enumerate(INDEXES):
        guide = index.guide()
        for at, token_id in enumerate(ROWS[row]):
            if token_id != -100 and not guide.is_finished:
                allowed = guide.allowed_tokens().tolist()
                own = (logits[row, at, allowed].double() / temperature).log_softmax(0)
                logprobs[row, at] = own[allowed.index(token_id)]
                entropies[row, at] = -(own.exp() * own).sum()
                guide.advance(token_id)
    return logprobs, entropies


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (-2, 30)])
@pytest.mark.parametrize(
    ("width", "dtype", "temperature"),
    [(5, torch.float64, 1), (40, torch.float32, 0.7), (99, torch.bfloat16, 2), (5, torch.half, 1)],
)
def test_values_and_gradients_are_those_of_a_plain_softmax(
    width, dtype, temperature, weights, monkeypatch
):
    monkeypatch.setattr(softmax, "_CPU_CELLS", 2 * width)
    logits = random_logits(width, dtype)
    before, view = logits.detach().clone(), logits[:, 1:-1]
    ours = fg.masked_logprobs(
        view, torch.tensor(ROWS), INDEXES, temperature=temperature, entropy=True
    )
    expected, scale = plain(view, temperature), torch.linspace(-1, 2, 21).view(3, 7)
    assert ours[0].dtype == (dtype if dtype is torch.float64 else torch.float32)
    torch.testing.assert_close([each.double() for each in ours], expected, atol=1e-5, rtol=0)
    losses = [
        sum(
            weight * (each * scale).sum()
            for weight, each in zip(weights, pair, strict=True)
            if weight
        )
        for pair in (ours, expected)
    ]
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in losses))
    assert torch.equal(logits, before)


def test_what_is_ignored_or_forbidden_may_hold_anything():
    logits = random_logits()[:, :7].detach()
    expected = fg.masked_logprobs(logits, ROWS, INDEXES, entropy=True)
    logits[:, :, 5:] = logits[0, 5:] = logits[1, :2] = logits[2, 0, C] = torch.nan
    short = [ROWS[0][:5], torch.tensor(ROWS[1][:5]), tuple(ROWS[2])]
    found = fg.masked_logprobs(logits.requires_grad_(), short, INDEXES, entropy=True)
    torch.testing.assert_close(found, expected)
    (found[0] + found[1]).sum().backward()
    assert logits.grad.isfinite().all() and not logits.grad[logits.isnan()].any()
    assert fg.masked_logprobs(logits[:0], [], LETTERS).shape == (0, 7)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"token_ids": [[A], [A], [A, B, B]]}, fg.TokenError, "row 2, position 2: token 1 .* 'ab'"),
        ({"token_ids": [[A], [A, EOS], [A]]}, fg.TokenError, "row 1, position 1: .* put -100"),
        ({"token_ids": [[A], [A], [-1]]}, fg.TokenError, "row 2, position 0: token id is -1"),
        ({"token_ids": torch.ones(3, 7)}, fg.TokenError, "must be an integer"),
        ({"logits": torch.ones(3, 7, 4)}, fg.TokenError, "position 4: .* only 4 logits"),
        ({"max_tokens": 3}, fg.TokenError, "row 0, position 1: .*max_tokens=3"),
        ({"token_ids": torch.ones(3, 6).long()}, fg.UsageError, r"need the shape \(3, 7\)"),
        ({"token_ids": [A, A, A]}, fg.UsageError, "3 lists of at most 7"),
        ({"logits": torch.ones(7, 5)}, fg.UsageError, r"shape \(7, 5\), but must"),
        ({"logits": torch.ones(3, 7, 5).numpy()}, fg.UsageError, "must be a torch tensor"),
        ({"index": [LETTERS]}, fg.UsageError, "3 rows of logits, but 1 indexes"),
        ({"index": fg.Regex("a")}, fg.UsageError, "not a Regex. Call fsm_guide.compile"),
        ({"temperature": 0}, fg.UsageError, "above 0"),
    ],
)
def test_misuse(change, error, message):
    arguments = {"logits": torch.ones(3, 7, 5), "token_ids": ROWS, "index": INDEXES}
    with pytest.raises(error, match=message):
        fg.masked_logprobs(**arguments | change)


@pytest.fixture(scope="module")
def tiny(tiny_model, smollm2_model):
    return tiny_model(vocab_size=49_217), smollm2_model[1]


@pytest.mark.parametrize("settings", [{}, {"temperature": 0.6}, {"max_tokens": 9}])
def test_it_matches_the_sampler(tiny, smollm2, settings):
    index = fg.compile(fg.Regex("The answer is (yes|no), [a-z ]{0,20}!"), smollm2)
    results = generate(*tiny, "Hi", index, num_return_sequences=4, seed=0, **settings)
    outputs, prompt = [each.token_ids for each in results], results[0].prompt_ids
    assert len(set(outputs)) == 4
    rows = torch.nn.utils.rnn.pad_sequence([torch.tensor(prompt + each) for each in outputs], True)
    logits = tiny[0](rows).logits[:, len(prompt) - 1 : -1]
    found = fg.masked_logprobs(logits, outputs, index, **settings)
    for result, row in zip(results, found.tolist(), strict=True):
        recorded = [token.masked_logprob for token in result.tokens]
        assert row == pytest.approx(recorded + [0] * (len(row) - len(recorded)), abs=1e-4)


def test_each_prompt_gets_its_samples_side_by_side(tiny):
    constraints = [fg.Regex("[0-9]{5}"), fg.Regex("[a-z]{5}")]

    def texts(**options):
        results = generate(*tiny, ["A", "B"], constraints, num_return_sequences=3, **options)
        return [each.text for each in results]

    samples = texts(seed=1)
    assert [each.isdigit() for each in samples] == [True] * 3 + [False] * 3
    assert len(set(samples)) == 6 and samples == texts(seed=1, batch_size=4)
    repeated = [(torch.manual_seed(seed), texts())[1] for seed in (0, 0, 1)]
    assert repeated[0] == repeated[1] != repeated[2]
    (cut,) = generate(*tiny, "A", constraints[0], num_return_sequences=1, max_new_tokens=2)
    assert cut.status == "truncated"
    with pytest.raises(fg.UsageError, match="would be the same"):
        texts(temperature=0)
    with pytest.raises(fg.UsageError, match="a stream is one output"):
        stream(*tiny, "A", constraints[0], num_return_sequences=2)


def test_it_takes_less_memory_than_a_plain_softmax(smollm2):
    index = fg.compile(fg.JsonSchema(training.SCHEMA), smollm2)
    figures = training.measure(index, training.outputs(smollm2, 1, 64), torch.float32, rounds=1)
    assert 0.5 < float(figures.split("|")[-1]) < 0.8


@pytest.mark.model
def test_the_example_trains(capsys):
    runpy.run_path(str(EXAMPLE))
    rewards = [float(each) for each in re.findall(r"reward (.*)", capsys.readouterr().out)]
    assert rewards[0] <= 0.5 and rewards[-1] > 0.8
    assert len(EXAMPLE.read_text().splitlines()) <= 30
