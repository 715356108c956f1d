"""Random texts of a character automaton."""

import numpy as np

from fsm_guide.regex.dfa import DEAD, START


def random_texts(dfa, rng, count, patience=60):
    """Return `count` accepted texts. After `patience` characters a walk heads for the end."""
    if dfa.is_empty:
        return []
    ends = [*dfa.starts[1:].tolist(), 0x110000]
    spans = list(zip(dfa.starts.tolist(), ends, strict=True))
    targets = dfa.targets[:, dfa.classes].tolist()
    distances = _distances(dfa)
    texts = []
    for _ in range(count):
        state, chars = START, []
        while True:
            choices = {}  # By successor, so that rare branches are taken as often as wide ones.
            for span, target in zip(spans, targets[state], strict=True):
                closer = distances[target] < distances[state]
                if target != DEAD and (closer or len(chars) < patience):
                    choices.setdefault(target, []).append(span)
            if dfa.accepting[state] and (not choices or rng.random() < 0.08):
                break
            state = rng.choice(list(choices))
            low, high = rng.choice(choices[state])
            chars.append(chr(rng.choice([low, high - 1, rng.randrange(low, high)])))
        texts.append("".join(chars))
    return texts


def _distances(dfa):
    distances = np.where(dfa.accepting, 0, len(dfa.accepting))
    while True:
        nearer = np.minimum(distances, distances[dfa.targets].min(axis=1) + 1)
        if (nearer == distances).all():
            return distances.tolist()
        distances = nearer
