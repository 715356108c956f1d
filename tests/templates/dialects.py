"""Small chat templates of our own, one for each shape that calls come in."""

# ruff: noqa: E501

_CHAT = (
    "{% for m in messages %}<|from|>{{ m.role }}{{ '\\n' }}{% if m.role != 'assistant' %}{{ m.content }}"
    "{% else %}THOUGHT{% if m.content %}ANSWER{% endif %}{% if m.tool_calls %}OPEN{% for c in m.tool_calls %}"
    "{% set name, arguments = c.function.name, c.function.arguments %}CALL"
    "{% if not loop.last %}JOIN{% endif %}{% endfor %}CLOSE{% endif %}{% endif %}<|done|>{% endfor %}"
    "{% if add_generation_prompt %}<|from|>assistant{{ '\\n' }}PROMPT{% endif %}"
)
JSON = "{{ arguments | tojson }}"
_RAW = "{{ v if v is string else v | tojson }}"
_KIND = "{{ 'text' if v is string else 'list' if v is sequence and v is not mapping else 'other' }}"


def each(member, separator=""):
    return f"{{% for k, v in arguments.items() %}}{member}{{{{ {separator!r} if not loop.last }}}}{{% endfor %}}"


def template(
    call, opening="", joint="", closing="", answer="{{ m.content }}", thought="", prompt=""
):
    parts = {"CALL": call, "OPEN": opening, "JOIN": joint, "CLOSE": closing}
    text = _CHAT
    for hole, part in (parts | {"ANSWER": answer, "THOUGHT": thought, "PROMPT": prompt}).items():
        text = text.replace(hole, part.replace("\n", "{{ '\\n' }}"))
    return text


def thinking(begin, end):
    return f"{{% if m.reasoning_content %}}{begin}{{{{ m.reasoning_content }}}}{end}{{% endif %}}"


NAMED = '{"name": "{{ name }}", "arguments": ' + JSON + "}"
HERMES = {"call": f"<tool_call>\n{NAMED}\n</tool_call>", "joint": "\n"}
_GEMMA = "{% macro w(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}{% for k, x in v.items() %}{{ k }}:{{ w(x) }}{{ ',' if not loop.last }}{% endfor %}}{% elif v is sequence %}[{% for x in v %}{{ w(x) }}{{ ',' if not loop.last }}{% endfor %}]{% else %}{{ v }}{% endif %}{% endmacro %}"
DIALECTS = {
    "list": template(NAMED, "<|acts|>[", ", ", "]</acts>"),
    "lines": template(NAMED, "<acts>\n", "\n", "\n</acts>"),
    "no marker": template('{"tool": "{{ name }}", "input": ' + JSON + "}", joint="\n"),
    "fence": template("{{ {'tool': name, 'input': arguments} | tojson(indent=2) }}", "Action:\n```json\n[\n", ",\n", "\n]```"),
    "name as key": template('{"{{ name }}": ' + JSON + "}", "<|acts|>[", ", ", "]<|stop acts|>"),
    "name outside": template("<act={{ name }}>" + JSON + "</act>"),
    "id first": template("<|act|>{{ c.id }}<|name|>{{ name }}<|input|>" + JSON),
    "id last": template(NAMED[:-1] + ', "id": "{{ c.id }}"}', "<|acts|>[", ", ", "]"),
    "counted": template('\n  {"n": "{{ loop.index0 }}", "tool": "{{ name }}", "input": ' + JSON + "}", "<|ACT|>[", ",", "\n]<|END_ACT|>", "<|SAY|>{{ m.content }}<|END_SAY|>", thinking("<|PLAN|>", "<|END_PLAN|>")),
    "recipients": template("{{ name }}\n" + JSON, joint=">>>", answer="all\n{{ m.content }}{{ '>>>' if m.tool_calls }}", thought=">>>", prompt=">>>"),
    "wants text": template("<|act|>{{ name }} {{ '' + arguments }}"),
    "xml": template("<x:act>\n<fn={{ name }}>\n" + each(f"<arg={{{{ k }}}}>{_RAW}</arg>\n") + "</fn>\n</x:act>", joint="\n"),
    "xml on lines": template("<fn {{ name }}>\n" + each("  <arg name='{{ k }}'>\n{{ v }}\n</arg>", "\n") + "\n</fn>", "<acts>\n", "\n", "\n</acts>"),
    "xml with types": template('<|in|>act tool="{{ name }}" n="{{ loop.index }}"<|to|>' + each(f'<|in|>arg key="{{{{ k }}}}" type="{_KIND}"<|to|>{_RAW}<|out|>arg<|to|>') + "<|out|>act<|to|>", "<|in|>acts<|to|>", "", "<|out|>acts<|to|>"),
    "xml of json": template("<act>{{ name }}" + each("<k>{{ k }}</k><v>{{ v | tojson }}</v>") + "</act>"),
    "braces": _GEMMA + template("<|act|>{{ name }}{{ w(arguments) }}</act>"),
    "python": template("{{ name }}(" + each("{{ k }}={{ '%r' | format(v) }}", ", ") + ")", "<|py|>[", ", ", "]</py>"),
    "python with json": template("{{ name }}(" + each("{{ k }}={{ v | tojson }}", ", ") + ")", "<acts>", "\n", "</acts>"),
    "label": template(NAMED, "<acts>[", ", ", "]</acts>", "{{ 'Bot: ' if tools and not m.tool_calls }}{{ m.content }}"),
    "channels": template("<|to|>{{ name }}<|body|><act={{ name }}>" + JSON + "</act>", joint="<|next|>", answer="<|to|>user<|body|>{{ m.content }}{{ '<|next|>' if m.tool_calls }}", thought=thinking("<|to|>self<|body|>", "<|next|>")),
    "opened reply": template("<|in|>act {{ name }}<|to|>" + JSON + "<|out|>act<|to|>", "{{ '<|out|>reply<|to|>' if not m.content }}", answer="{{ m.content }}<|out|>reply<|to|>", thought="<|in|>think<|to|>{{ m.reasoning_content }}<|out|>think<|to|><|in|>reply<|to|>", prompt="<|in|>think<|to|>"),
}  # fmt: skip
