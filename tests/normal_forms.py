"""Slow and obvious readings of a normal form: matching, sampling and its invariants."""

import json

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex import algebra, analysis
from fsm_guide.regex.dfa import DEAD, START
from fsm_guide.schema.finite import identity
from fsm_guide.schema.form import UniqueArrayRule
from fsm_guide.schema.normalize import normalize


def form_of(schema, **options):
    return normalize(schema, Quota(), **options)


def matches(node, value, ordered=False):
    """Whether `node` admits `value` as `json.dumps` spells it."""
    if isinstance(value, dict):
        return any(_matches_object(rule, value, ordered) for rule in node.objects)
    if isinstance(value, list):
        return any(_matches_array(rule, value, ordered) for rule in node.arrays)
    if any(type(literal) is type(value) and literal == value for literal in node.literals):
        return True
    if isinstance(value, str):
        return any(
            _within(len(value), rule.min_length, rule.max_length)
            and (rule.text or algebra.any_text()).accepts(value)
            for rule in node.strings
        )
    return any(rule.spellings.accepts(json.dumps(value)) for rule in node.numbers)


def _within(count, least, most):
    return count >= least and (most is None or count <= most)


def _has_repeat(items):
    return len(set(map(identity, items))) < len(items)


def _matches_array(rule, items, ordered):
    if not _within(len(items), rule.min_items, rule.max_items):
        return False
    if isinstance(rule, UniqueArrayRule):
        chosen = [
            next((i for i, m in enumerate(rule.members) if matches(m, item, ordered)), None)
            for item in items
        ]
        return None not in chosen and len(set(chosen)) == len(chosen)
    if rule.unique is not None and _has_repeat(items):
        return False
    states = {0}
    for item in items:
        edges = {edge for state in states for edge in rule.states[state].items}
        states = {target for node, target in edges if matches(node, item, ordered)}
    return any(rule.states[state].final for state in states)


def _matches_object(rule, value, ordered):
    ranks = {prop.name: i for i, prop in enumerate(rule.properties)}
    order = [ranks.get(name, len(ranks)) for name in value]
    extras = order.count(len(ranks))
    counted = len(value) if rule.enough_extras else len(value) - extras + min(extras, 1)
    if counted < rule.min_properties or not _within(len(value), 0, rule.max_properties):
        return False
    if ordered and order != sorted(order):
        return False
    if any(prop.required and prop.name not in value for prop in rule.properties):
        return False
    for name, inner in value.items():
        if name in ranks:
            node = rule.properties[ranks[name]].value
        else:
            node = next((e.value for e in rule.extras if _is_extra_name(e, name)), None)
        if node is None or not matches(node, inner, ordered):
            return False
    return True


def respelt(value):
    """Return `value` with each whole float written as an integer."""
    if isinstance(value, dict):
        return {name: respelt(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [respelt(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class TooDeepError(Exception):
    """A random choice led further than a sample should go."""


def sample(node, rng, depth=6):
    """Return a random value of `node`, or raise `TooDeepError`."""
    if depth < 0:
        raise TooDeepError
    kinds = [kind for kind in ("literals", "numbers", "strings") if getattr(node, kind)]
    if depth > 3 or not kinds:
        kinds += [kind for kind in ("arrays", "objects") if getattr(node, kind)] * 3
    kind = rng.choice(kinds)
    rule = rng.choice(getattr(node, kind))
    if kind == "literals":
        return rule
    if kind == "numbers":
        return json.loads(_sample_text(rule.spellings, 0, None, rng))
    if kind == "strings":
        return _sample_text(rule.text, rule.min_length, rule.max_length, rng)
    return (_sample_array if kind == "arrays" else _sample_object)(rule, rng, depth - 1)


def _is_extra_name(extra, name):
    fits = extra.max_length is None or len(name) <= extra.max_length
    return fits and (not extra.names or extra.names.accepts(name))


def _sample_text(dfa, least, most, rng):
    dfa = dfa or algebra.any_text()
    state, text = START, ""
    distances = analysis.distances(dfa)
    while len(text) < 400:
        targets = dfa.targets[state][dfa.classes]
        room = 10**6 if most is None else most - len(text)
        if len(text) > least + 8 and distances[state]:
            room = min(room, distances[state])
        options = np.flatnonzero((targets != DEAD) & (distances[targets] < room)).tolist()
        if dfa.accepting[state] and len(text) >= least and (not options or rng.random() < 0.5):
            return text
        interval = rng.choice(options)  # No option here would be a trap.
        first = int(dfa.starts[interval])
        end = int(dfa.starts[interval + 1]) if interval + 1 < len(dfa.starts) else 0x110000
        letters = [char for char in "abc" if first <= ord(char) < end]
        text += rng.choice([*letters, chr(first)])
        state = targets[interval]
    raise TooDeepError


def _sample_array(rule, rng, depth):
    if isinstance(rule, UniqueArrayRule):
        count = rng.randint(rule.min_items, rule.max_items or len(rule.members))
        return [sample(node, rng, depth) for node in rng.sample(rule.members, count)]
    state, items = rule.states[0], []
    while not (state.final and len(items) >= rule.min_items and rng.random() < 0.5):
        if not state.items or len(items) == rule.max_items or len(items) > 30:
            if state.final and len(items) >= rule.min_items:
                break
            raise TooDeepError
        node, target = rng.choice(state.items)
        items.append(sample(node, rng, depth))
        state = rule.states[target]
    if rule.unique is not None and _has_repeat(items):
        raise TooDeepError
    return items


def _sample_object(rule, rng, depth):
    declared = {prop.name for prop in rule.properties}
    for _ in range(20):
        nodes = {
            prop.name: prop.value
            for prop in rule.properties
            if prop.required or (prop.value and rng.random() < 0.4)
        }
        count = len(nodes)
        for _ in range(rng.randint(0, rule.min_properties + 1) if rule.extras else 0):
            extra = rng.choice(rule.extras)
            if (name := _sample_text(extra.names, 0, extra.max_length, rng)) not in declared:
                nodes[name] = extra.value
        counted = len(nodes) if rule.enough_extras else min(len(nodes), count + 1)
        if counted >= rule.min_properties and _within(len(nodes), 0, rule.max_properties):
            return {name: sample(node, rng, depth) for name, node in nodes.items()}
    raise TooDeepError


def children(rule):
    if isinstance(rule, UniqueArrayRule):
        return list(rule.members)
    if hasattr(rule, "states"):
        return [node for state in rule.states for node, _ in state.items]
    return [part.value for part in (*rule.properties, *rule.extras) if part.value]


def nodes_of(root):
    """Return every node of a form, parents mostly before their children."""
    found, seen = [root], {root}
    for node in found:
        for rule in (*node.arrays, *node.objects):
            for child in children(rule):
                if child not in seen:
                    seen.add(child)
                    found.append(child)
    return found


def check_invariants(root):
    """Assert all that the docstrings of the normal form promise."""
    nodes = nodes_of(root)
    live, waiting = set(), nodes[::-1]
    while waiting:
        for node in waiting:
            rules = (*node.arrays, *node.objects)
            if node.literals or node.numbers or node.strings or any(_ends(r, live) for r in rules):
                live.add(node)
        assert not live.isdisjoint(waiting), "a node has no finite value"
        waiting = [node for node in waiting if node not in live]
    for node in nodes:
        assert len(set(map(json.dumps, node.literals))) == len(node.literals)
        json.dumps(node.literals, ensure_ascii=False, allow_nan=False).encode()
        assert not any(rule.spellings.is_empty for rule in node.numbers)
        for rule in node.strings:
            text = rule.text or algebra.any_text()
            assert not text.is_empty
            assert _within(max(rule.min_length, analysis.shortest(text)), 0, rule.max_length)
            assert not rule.min_length or analysis.is_extendable(text)
        for rule in node.arrays:
            assert _ends(rule, live)
            _check_array(rule)
        for rule in node.objects:
            assert _ends(rule, live)
            _check_object(rule)


def _ends(rule, live):
    """Whether `rule` has a value that uses only the nodes in `live`."""
    if isinstance(rule, UniqueArrayRule):
        return sum(member in live for member in rule.members) >= rule.min_items
    if hasattr(rule, "states"):
        states, least = {0}, min(rule.min_items, len(rule.states))
        for count in range(least + len(rule.states) + 1):
            if count >= least and any(rule.states[state].final for state in states):
                return _within(max(count, rule.min_items), 0, rule.max_items)
            states = {to for s in states for node, to in rule.states[s].items if node in live}
        return False
    required = [prop.value for prop in rule.properties if prop.required]
    keys = sum(prop.value in live for prop in rule.properties)
    if any(extra.value in live for extra in rule.extras):
        keys += rule.min_properties if rule.enough_extras else 1
    fits = _within(max(len(required), rule.min_properties), 0, rule.max_properties)
    return fits and live.issuperset(required) and keys >= rule.min_properties


def _check_array(rule):
    if isinstance(rule, UniqueArrayRule):
        scalars = [{(x is True or x is False, x) for x in m.literals} for m in rule.members]
        assert all(len(values) <= 1 for values in scalars)
        assert len(set().union(*scalars)) == sum(map(len, scalars))
        assert not any(member.numbers or member.strings for member in rule.members)
        return
    reached, ending = [0], {i for i, state in enumerate(rule.states) if state.final}
    for i in reached:
        reached += {to for _, to in rule.states[i].items} - set(reached)
    for _ in rule.states:
        ending |= {i for i, s in enumerate(rule.states) if any(to in ending for _, to in s.items)}
    assert len(reached) == len(ending) == len(rule.states)
    for state in rule.states:
        if rule.min_items and state.final:
            assert any(rule.states[to].final for _, to in state.items)


def _check_object(rule):
    declared = {prop.name for prop in rule.properties}
    assert len(declared) == len(rule.properties)
    "".join(declared).encode()
    for i, extra in enumerate(rule.extras):
        if extra.names is None:
            assert len(rule.extras) == 1
            continue
        listed = analysis.strings(extra.names, len(declared))
        assert listed is None or set(listed) - declared
        assert not rule.enough_extras or not analysis.strings(extra.names, rule.min_properties - 1)
        for other in rule.extras[:i]:
            assert algebra.intersect(extra.names, other.names, Quota()).is_empty
