"""JSON Schemas, against the jsonschema package and pydantic.

NIBBLE_SCHEMA_SUITE may name a folder of the JSON Schema Test Suite, such as tests/draft2020-12, to try as well.
"""

import datetime
import enum
import ipaddress
import json
import os
import random
import re
import uuid
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from chat.chat_driver import ANY_JSON, SCHEMA
from chat.schema_generator import random_schema, random_value
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from pydantic import BaseModel, Field
from text.text_driver import BAD_ARGUMENT, UNSUPPORTED, Refused

FORMATS = Draft202012Validator.FORMAT_CHECKER


def validator(schema):
    return validator_for(schema, Draft202012Validator)(schema, format_checker=FORMATS)


def written(value, **style):
    return json.dumps(value, ensure_ascii=False, **style)


def check_samples(chat, schema, count, **how):
    samples, check = chat.samples(count, **how), validator(schema)
    for text in samples:
        assert check.is_valid(json.loads(text)), (schema, text)
    return samples


def test_random_schemas_give_only_valid_values(chat):
    compiled = samples = valid = taken = 0
    for seed in range(500):
        rng = random.Random(seed)
        schema = random_schema(rng)
        try:
            chat.constrain(SCHEMA, schema)
        except Refused as refusal:
            assert re.search("cannot be enforced|allows no reply", str(refusal)), schema
            continue
        compiled += 1
        samples += len(check_samples(chat, schema, 12, seed=seed, most=120))
        for value in (random_value(rng) for _ in range(12)):
            is_valid, is_taken = validator(schema).is_valid(value), chat.accepts(written(value))
            assert is_valid or not is_taken, (schema, value)
            valid, taken = valid + is_valid, taken + is_taken
    assert compiled > 300 and samples > 3000
    assert taken > 0.85 * valid  # the rest have their properties in another order, or have unlisted ones


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = 'gr"een'


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    model_config = {"extra": "forbid"}
    kind: Literal["dog"]
    weight: float = Field(gt=0, lt=100.5)


class Tree(BaseModel):
    label: str = Field(min_length=1, max_length=5, description="An annotation.")
    children: list["Tree"] = Field(default=[], max_length=2)


class Record(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    colours: set[Colour]
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3}$")
    pair: tuple[int, bool]
    scores: dict[Colour, Annotated[int, Field(multiple_of=5)]]
    note: str | None = None


class Formats(BaseModel):
    day: datetime.date
    moment: datetime.datetime
    key: pydantic.UUID4
    any_key: uuid.UUID
    old: ipaddress.IPv4Address
    new: ipaddress.IPv6Address


@pytest.mark.parametrize("model", [Tree, Record, Formats])
def test_what_pydantic_writes(chat, model):
    chat.constrain(SCHEMA, model.model_json_schema())
    samples = check_samples(chat, model.model_json_schema(), 150)
    assert len(set(samples)) > 100
    for text in samples:
        again = model.model_validate_json(text).model_dump_json(indent=2)
        assert model is Tree or chat.accepts(again), again


@pytest.mark.parametrize(
    ("name", "usual"),
    [
        ("date", "2024-02-29"),
        ("time", "23:59:01.25+01:00"),
        ("date-time", "2000-02-29T12:00:00Z"),
        ("duration", "P1Y2M3DT4H5M6S"),
        ("email", "first.last+tag@mail.example.org"),
        ("hostname", "my-host.example.org"),
        ("ipv4", "192.168.0.255"),
        ("ipv6", "2001:db8::ff00:42:8329"),
        ("uri", "https://example.org:8080/a/b%20c?x=1&y=2#top"),
        ("uri-reference", "../a?b"),
        ("uri-template", "/users/{id}{?a,b}"),
        ("json-pointer", "/a~1b/0"),
        ("relative-json-pointer", "10/a"),
        ("regex", r"^[a-z0-9_-]{1,20}(\.\d+|x)?$"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000"),
    ],
)
def test_formats(chat, name, usual):
    assert name in FORMATS.checkers
    schema = {"type": "string", "format": name}
    chat.constrain(SCHEMA, schema)
    assert chat.accepts(written(usual)) and not chat.accepts('"{ no"')
    assert len(check_samples(chat, schema, 100, favoured=['"', "@", ".", ":"])) > 80


ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        "mail": {
            "type": "string",
            "format": "email",
            "pattern": r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d-]+\.)+[a-z]{2,}$",
        },
        "pair": {"type": "array", "items": [{"const": 1.5}, {"type": ["string", "null"]}], "additionalItems": False},
        "map": {
            "type": "object",
            "propertyNames": {"type": "string"},
            "additionalProperties": {"$ref": "#/properties/id"},
        },
        "never": {"not": {}},
        "self": {"anyOf": [{"not": {}}, {"$ref": "#"}]},
    },
    "required": ["id"],
    "additionalProperties": False,
}
DRAFT_4 = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "id": "http://example.org/a/root.json",
    "definitions": {"x": {"id": "#small", "type": "number", "minimum": 0, "maximum": 1, "exclusiveMaximum": True}},
    "type": "array",
    "items": {"$ref": "root.json#small", "type": "string"},
}
EITHER = {
    "type": "object",
    "properties": dict.fromkeys("ab", {"type": "null"}),
    "oneOf": [{"required": [k]} for k in "ab"],
}
CONDITION = {
    "type": "object",
    "properties": {"k": {"enum": [1, 2]}, "v": {}},
    "required": ["k", "v"],
    "if": {"properties": {"k": {"const": 1}}},
    "then": {"properties": {"v": {"type": "null"}}},
    "else": {"properties": {"v": {"type": "boolean"}}},
}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (ZOD, ['{"id":-4,"mail":"a.b@c.de","pair":[1.5,null],"map":{"":1},"self":{"id":0}}'], ['{"id":1,"never":1}']),
        (DRAFT_4, ["[0, 0.999]"], ["[1]", "[0.99999999999999999]", '["a"]']),
        (EITHER, ['{"a":null}', '{"b":null}'], ["{}", '{"a":null,"b":null}']),
        (CONDITION, ['{"k":1,"v":null}', '{"k":2,"v":true}'], ['{"k":1,"v":true}', '{"k":2,"v":null}']),
        ({"type": "integer"}, ["0", "-9223372036854775807"], ["01", "1.5", "-", "9223372036854775808", " 1"]),
        ({"type": "number"}, ["1e-07", "-2.5E+30", "0.1"], ["1.", ".5", "1e999", "NaN"]),
        ({"const": 9007199254740993}, ["9007199254740993"], ["9007199254740992"]),
        ({"type": "string", "maxLength": 2}, ['"😀😀"', r'"\ud83d\ude00\n"'], ['"abc"', r'"\ud83d"', '"\n"']),
        ({"type": "string", "maxLength": 70000}, [written("a-" * 35000)], [written("a-" * 35000 + "a")]),
        (
            {"type": "array", "maxItems": 3},
            ["[\n\t1,\n\n2, []\n    ]"],
            ["[  1]", "[\n\n\n1]", "[\n" + " " * 21 + "1]"],
        ),
        ({"enum": ["a", "b", "c"], "title": "x", "x-unknown": 1, "format": "colour"}, ['"b"'], ['"d"']),
        ({"items": {"enum": [1, "a"]}, "uniqueItems": True, "type": "array"}, ['["a",1]'], ["[1,1]"]),
        (True, ['{"a":[null]}'], ["{a}"]),
    ],
    ids=lambda value: "",
)
def test_examples(chat, schema, good, bad):
    chat.constrain(SCHEMA, schema)
    assert [text[:80] for text in good if not chat.accepts(text)] == []
    assert [text[:80] for text in bad if chat.accepts(text)] == []
    assert check_samples(chat, schema, 30)


def test_any_json(chat):
    chat.constrain(ANY_JSON)
    rng = random.Random(0)
    for _ in range(100):
        assert chat.accepts(
            json.dumps(random_value(rng, 4), indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
        )
    assert chat.accepts("[" * 30000 + "]" * 30000)  # past the memory that is kept
    assert len(check_samples(chat, {}, 300)) > 250


def nested(depth):
    return {
        "$defs": {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}]} for i in range(depth)} | {str(depth): {}},
        "$ref": "#/$defs/0",
    }


@pytest.mark.parametrize(
    ("schema", "status", "words"),
    [
        ({"contains": {}}, UNSUPPORTED, "contains"),
        ({"unevaluatedProperties": False}, UNSUPPORTED, "unevaluatedProperties"),
        ({"items": {"type": "string"}, "uniqueItems": True}, UNSUPPORTED, "uniqueItems"),
        ({"multipleOf": 0.01}, UNSUPPORTED, "multipleOf of 0.01"),
        ({"minProperties": 2}, UNSUPPORTED, "minProperties"),
        ({"pattern": r"(a)\1"}, UNSUPPORTED, "back reference"),
        ({"$ref": "https://example.org/x.json"}, UNSUPPORTED, "another document"),
        ({"$ref": "#"}, UNSUPPORTED, "refers to itself"),
        (nested(1000), UNSUPPORTED, "too deep"),
        ({"pattern": "a.{40}$"}, UNSUPPORTED, "too complex"),
        (
            {"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]},
            UNSUPPORTED,
            "too complex",
        ),
        ({"description": "x" * 5_000_000}, UNSUPPORTED, "the limit is"),
        ({"$ref": "#/$defs/x"}, BAD_ARGUMENT, "to nothing"),
        ({"type": "text"}, BAD_ARGUMENT, '"type"'),
        ({"required": True}, BAD_ARGUMENT, '"required"'),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, BAD_ARGUMENT, "allows no reply"),
        ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, BAD_ARGUMENT, "allows no reply"),
        ("{", BAD_ARGUMENT, "the schema"),
        ("[]", BAD_ARGUMENT, "needs to be a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(chat, schema, status, words):
    with pytest.raises(Refused, match=re.escape(words)) as refusal:
        chat.constrain(SCHEMA, schema)
    assert refusal.value.status == status


if "NIBBLE_SCHEMA_SUITE" in os.environ:

    def test_the_official_suite(chat):
        files = sorted(Path(os.environ["NIBBLE_SCHEMA_SUITE"]).glob("*.json"))
        groups = [group for file in files for group in json.loads(file.read_text())]
        compiled = empty = valid = taken = 0
        for group in groups:
            try:
                chat.constrain(SCHEMA, group["schema"])
            except Refused as refusal:
                empty += "allows no reply" in str(refusal) and not any(test["valid"] for test in group["tests"])
                continue
            compiled += 1
            for test in group["tests"]:
                is_taken = any(chat.accepts(written(test["data"], sort_keys=sorts)) for sorts in (False, True))
                assert test["valid"] or not is_taken, (group["schema"], test)
                valid, taken = valid + test["valid"], taken + is_taken
            if not re.search(r"\\\\p|localhost", json.dumps(group["schema"])):  # which the package cannot check
                check_samples(chat, group["schema"], 20)
        print(f"{compiled} of {len(groups)} compile, {empty} allow nothing; {taken} of {valid} valid values pass")
        assert compiled > len(groups) / 2
