"""Schemas and regexes of the kinds that applications send, each with right and wrong texts."""

from typing import Any

from benchmarks.cases import Case, spell

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
BOOLEAN = {"type": "boolean"}
PROSE = (
    "The delivery arrived two days late, and the outer box was crushed on one side. Everything "
    'inside still worked, so I kept it, but "next day" should mean the next day.'
)


def record(*optional: str, is_open: bool = False, **properties: Any) -> dict[str, Any]:
    """Return an object's schema, with every property required but those that are `optional`."""
    required = [name for name in properties if name not in optional]
    schema = {"type": "object", "properties": properties, "required": required}
    return schema if is_open else schema | {"additionalProperties": False}


def list_of(items: Any, **keywords: Any) -> dict[str, Any]:
    return {"type": "array", "items": items, **keywords}


def text(**keywords: Any) -> dict[str, Any]:
    return TEXT | keywords


def one_of(names: str) -> dict[str, Any]:
    return {"type": "string", "enum": names.split()}


def _case(name: str, schema: Any, valid: dict[str, Any], **wrong: Any) -> Case:
    """Each of `wrong` replaces one property of the valid object, to make an invalid one."""
    invalid = [spell(valid | {key: value}) for key, value in wrong.items()]
    return Case(name, "schema", spell(schema), [spell(valid)], invalid)


# fmt: off
SCHEMAS = [
    _case("person", record(name=TEXT, age=INTEGER, member=BOOLEAN),
          {"name": "Zoë Example", "age": 34, "member": True}, age="34"),
    _case("sentiment", record(reasoning=TEXT, label=one_of("positive neutral negative")),
          {"reasoning": PROSE, "label": "negative"}, label="mixed"),
    _case("recipe",
          record(title=TEXT, ingredients=list_of(record(item=TEXT, grams=NUMBER)),
                 steps=list_of(TEXT, minItems=1)),
          {"title": "Flatbread",
           "ingredients": [{"item": "flour", "grams": 250}, {"item": "salt", "grams": 4.5}],
           "steps": ["Knead with warm water for ten minutes.", "Rest, roll thin, and fry dry."]},
          steps=[]),
    _case("address",
          record("flat", street=TEXT, flat=TEXT, city=TEXT, postcode=text(pattern="^[0-9]{5}$")),
          {"street": "12 Mill Lane", "city": "Exampleton", "postcode": "04109"}, postcode="4109"),
    _case("invoice",
          record(number=text(pattern="^INV-[0-9]{4,8}$"), issued=text(format="date"),
                 lines=list_of(record(what=TEXT, count=INTEGER | {"minimum": 1}, price=NUMBER)),
                 currency=one_of("EUR USD GBP JPY")),
          {"number": "INV-20417", "issued": "2024-03-18",
           "lines": [{"what": "Oak shelf, 80 cm", "count": 3, "price": 24.9},
                     {"what": "Wall bracket", "count": 6, "price": 2.15}],
           "currency": "EUR"}, issued="2024-13-01", currency="eur"),
    _case("meeting",
          record("room", title=TEXT, starts=text(format="date-time"), room=TEXT,
                 guests=list_of(text(format="email"))),
          {"title": "Quarterly planning", "starts": "2025-01-14T09:30:00+01:00",
           "guests": ["planning@example.org", "finance@example.org"]}, guests=["nobody"]),
    _case("review",
          record(stars=INTEGER | {"minimum": 1, "maximum": 5}, summary=text(maxLength=40),
                 body=text(minLength=20, maxLength=500)),
          {"stars": 3, "summary": "Late, but in one piece", "body": PROSE}, stars=6, summary=PROSE),
    _case("entities",
          record(entities=list_of(record(text=TEXT, kind=one_of("person place firm date"),
                                         start=INTEGER, end=INTEGER))),
          {"entities": [{"text": "Lisbon", "kind": "place", "start": 17, "end": 23},
                        {"text": "last Tuesday", "kind": "date", "start": 40, "end": 52}]},
          entities=[{"text": "Lisbon"}]),
    _case("worked-answer", record(steps=list_of(record(why=TEXT, result=TEXT)), answer=NUMBER),
          {"steps": [{"why": "Take 7 from both sides.", "result": "8x = -30"},
                     {"why": "Divide both sides by 8.", "result": "x = -3.75"}], "answer": -3.75},
          answer="-3.75"),
    _case("search",
          record("site", "limit", "safe", is_open=True, query=TEXT, site=text(format="hostname"),
                 limit=INTEGER | {"maximum": 100}, safe=BOOLEAN),
          {"query": "tide tables for the north coast", "site": "example.org", "limit": 20},
          limit=101),
    _case("location",
          record(lat=NUMBER | {"minimum": -90, "maximum": 90},
                 lon=NUMBER | {"minimum": -180, "maximum": 180},
                 label={"type": ["string", "null"]}),
          {"lat": 38.7223, "lon": -9.1393, "label": None}, lat=90.5),
    _case("outline",
          record(heading=TEXT, sections=list_of({"$ref": "#"})),
          {"heading": "Bees", "sections": [
              {"heading": "The hive", "sections": [{"heading": "Comb", "sections": []}]},
              {"heading": "Winter", "sections": []}]}, sections=[{"heading": 1, "sections": []}]),
    _case("agent-step",
          record(thought=TEXT, action={"anyOf": [
              record(tool={"const": "read"}, path=TEXT),
              record(tool={"const": "write"}, path=TEXT, content=TEXT),
              record(tool={"const": "finish"}, answer=TEXT)]}),
          {"thought": "The test needs a helper that does not exist yet.",
           "action": {"tool": "write", "path": "src/area.py",
                      "content": "def area(width, height):\n    return width * height\n"}},
          action={"tool": "read", "answer": "done"}),
    _case("log-event",
          record(id=text(format="uuid"), level=one_of("debug info warning error"),
                 host=text(format="ipv4"), context={"type": "object"}),
          {"id": "3f2b8c1e-9d4a-4e6f-8b21-5c7d0e9a1f34", "level": "warning", "host": "192.0.2.41",
           "context": {"retries": 2, "queue": ["mail", "billing"], "fatal": False}},
          host="192.0.2.256"),
    _case("scores", record(scores={"type": "object", "additionalProperties": NUMBER}),
          {"scores": {"clarity": 0.82, "accuracy": 0.95, "tone": 0.4}}, scores={"tone": "low"}),
    _case("tags", record(tags=list_of(text(maxLength=24), minItems=2, maxItems=8)),
          {"tags": ["gardening", "compost", "raised beds", "spring"]}, tags=["one"]),
    _case("translation", record(language=one_of("de el ja ru zh"), lines=list_of(TEXT)),
          {"language": "ja", "lines": ["駅はどこですか。", "九時に出ます。", "🚉 ありがとう"]},
          language="en"),
    _case("package",
          record("homepage", "keywords", "private", is_open=True,
                 name=text(pattern="^[a-z][a-z0-9-]*$"),
                 version=text(pattern=r"^[0-9]+\.[0-9]+\.[0-9]+$"), homepage=text(format="uri"),
                 keywords=list_of(TEXT), private=BOOLEAN),
          {"name": "tide-table", "version": "2.10.3", "homepage": "https://example.org/tides?v=2",
           "private": False}, version="2.10"),
    _case("matrix", record(rows=list_of(list_of(NUMBER, minItems=3, maxItems=3))),
          {"rows": [[0.866, -0.5, 0], [0.5, 0.866, 0], [0, 0, 1]]}, rows=[[1, 0]]),
    _case("range",
          record(span={"type": "array", "prefixItems": [TEXT, INTEGER, INTEGER], "items": False}),
          {"span": ["chapter two", 14, 31]}, span=[14, 31]),
    _case("catalogue", record(codes=list_of({"enum": [f"item-{n:04}" for n in range(0, 2100, 7)]})),
          {"codes": ["item-0014", "item-1400", "item-2093"]}, codes=["item-0015"]),
    _case("settings",
          {"type": "object", "properties": {f"option_{n}": BOOLEAN for n in range(60)}},
          {"option_3": True, "option_17": False, "option_58": True}, option_17="no"),
    _case("shipment",
          {**record(origin={"$ref": "#/$defs/stop"}, stops=list_of({"$ref": "#/$defs/stop"})),
           "$defs": {"stop": record("note", port=TEXT, day=text(format="date"), note=TEXT)}},
          {"origin": {"port": "Bergen", "day": "2024-02-27"},
           "stops": [{"port": "Hull", "day": "2024-02-29", "note": "Customs inspection"}]},
          origin={"port": "Bergen"}),
    _case("payment",
          record(cents=INTEGER | {"multipleOf": 5}, method={"oneOf": [
              record(kind={"const": "card"}, last_four=text(pattern="^[0-9]{4}$")),
              record(kind={"const": "transfer"}, reference=TEXT)]}),
          {"cents": 12995, "method": {"kind": "card", "last_four": "0042"}}, cents=12996),
]

_REGEXES = {
    "fields": ("person=[A-Z][a-z]+ [A-Z][a-z]+, age=[0-9]{1,3}", "person=Bob Johnson, age=25",
               "person=Bob, age=25"),
    "choice": ("yes|no|not enough information", "not enough information", "not"),
    "float": (r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?", "-6.02214e23", "06"),
    "phone": (r"\+[0-9]{1,3}( [0-9]{2,4}){2,4}", "+1 555 0100 42", "555 0100"),
    "email": (r"[a-z0-9._]+@[a-z0-9-]+(\.[a-z]{2,6})+", "help.desk@example.co.uk", "help@desk"),
    "url": (r"https?://[a-z0-9.-]+(/[A-Za-z0-9._~%-]*)*", "https://example.org/a/b%20c", "http:/a"),
    "timestamp": ("[0-9]{4}-[01][0-9]-[0-3][0-9] [0-2][0-9]:[0-5][0-9]", "2024-03-18 07:45",
                  "2024-03-18 7:45"),
    "colour": ("#[0-9a-f]{6}(, #[0-9a-f]{6}){0,7}", "#1b9e77, #d95f02, #7570b3", "#1b9e7"),
    "short-line": (r"[^\n]{1,200}", PROSE, PROSE + PROSE),
    "bullets": (r"(- [^\n]+\n){2,5}", "- Water the seedlings\n- Turn the compost\n", "- One\n"),
    "csv": (r"([A-Za-z ]+,[0-9]+,(true|false)\n)+", "Oak shelf,3,true\nHook,12,false\n", "Hook,12"),
    "think": ("<think>[^<]*</think>Answer: [A-D]", f"<think>{PROSE}</think>Answer: C", "Answer: C"),
}
# fmt: on

REGEXES = [
    Case(name, "regex", pattern, [valid], [invalid])
    for name, (pattern, valid, invalid) in _REGEXES.items()
]
