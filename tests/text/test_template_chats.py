"""Whole chat templates against transformers, with plain conversations and with tools.

NIBBLE_TEMPLATES may name a folder: every *.jinja file below it is then tried as well.
"""

import os
from pathlib import Path

import pytest
from template_reference import assert_same, expected
from template_samples import TEMPLATES
from text_driver import NO_REPLY, Refused
from text_samples import conversations

EXTRA = Path(os.environ["NIBBLE_TEMPLATES"]).rglob("*.jinja") if "NIBBLE_TEMPLATES" in os.environ else []
ALL = TEMPLATES | {f"{path.parent.name}/{path.stem}": path.read_text() for path in sorted(EXTRA)}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def called(number, name, **arguments):
    return {"type": "function", "id": f"call0000{number}", "function": {"name": name, "arguments": arguments}}


def answered(number, name, content):
    return said("tool", content, name=name, tool_call_id=f"call0000{number}")


def described(name, description, required, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


SYSTEM, ASK = said("system", "Be brief."), said("user", ' What\'s 1 < 2 & "é"?\n')
PLAIN = [
    [],
    [ASK],
    [ASK, said("assistant", "Yes.")],
    [ASK, said("assistant", "<think>\nHm.\n</think>\n\nYes."), said("user", "{0} %s {{ x }}")],
    [ASK, said("assistant", ""), said("user", ""), said("assistant", "<think>a</think>b")],
    [ASK, ASK],
    [said("assistant", "Hello."), ASK],
    [ASK, SYSTEM, said("user", "/no_think")],
]

PLACE = {"type": "object", "properties": {"lat": {"type": "number", "default": 0.5}}, "required": ["lat"]}
TOOLS = [
    described(
        "weather",
        "Tells a town's <weather>.\nIn °C.",
        ["town"],
        town={"type": "string", "description": 'Such as "Köln".'},
        Unit={"type": "string", "description": "Of heat.", "enum": ["C", "F"], "default": "C"},
        days={"type": "integer", "description": "Ahead.", "minimum": 0, "nullable": True},
    ),
    described(
        "route",
        "Plans a trip.",
        [],
        stops={"type": "array", "description": "In order.", "items": PLACE},
        tags={"type": "array", "description": "Any."},
        start=PLACE | {"description": "Where from."},
        fast={"type": "boolean", "description": "Whether to hurry."},
    ),
    described("pick", "Picks.", [], way={"type": ["string", "null"]}, by={"oneOf": [PLACE, {"type": "string"}]}),
    described("now", "Tells the time.", []),
]
WEATHER = called(1, "weather", town="Köln", days=2)
ROUTE = called(2, "route", stops=[{"lat": 1e-07}, {"lat": 50.25}], fast=True, start=None, tags=["it's"])
AS_TEXT = WEATHER | {"function": {"name": "weather", "arguments": '{"town": "Köln"}'}}
WITH_TOOLS = [
    [ASK],
    [ASK, said("assistant", "", tool_calls=[WEATHER])],
    [ASK, said("assistant", None, tool_calls=[WEATHER]), answered(1, "weather", '{"heat": 21.5}')],
    [ASK, said("assistant", "", tool_calls=[AS_TEXT]), answered(1, "weather", "Warm.")],
    [
        ASK,
        said("assistant", "Let me see.", reasoning_content="Two calls.", tool_calls=[WEATHER, ROUTE]),
        answered(1, "weather", "Warm."),
        answered(2, "route", "<far>"),
        said("assistant", "Go."),
        ASK,
    ],
    [said("user", [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}])],
]
SETTINGS = [
    {"tools": TOOLS[:1]},
    {"tools": TOOLS[:2], "enable_thinking": True},
    {"tools": TOOLS, "enable_thinking": False},
]


@pytest.mark.parametrize("name", ALL)
def test_plain_conversations(driver, name):
    chats = [start + chat for start in ([], [SYSTEM]) for chat in PLAIN if start or chat]
    chats += conversations(name, 30, ["<think>", "</think>", "/brief", "<result>", "</result>"])
    rendered = sum(assert_same(driver, ALL[name], chat, flags) for chat in chats for flags in (0, NO_REPLY))
    assert rendered > len(chats) or name not in TEMPLATES


@pytest.mark.parametrize("name", ALL)
def test_conversations_with_tools(driver, name):
    """nibble's interface has no tools, so a first line of the template sets them, and the messages too."""
    rendered = 0
    for i, chat in enumerate(start + chat for start in ([], [SYSTEM]) for chat in WITH_TOOLS):
        for k, settings in enumerate(SETTINGS):
            flags, variables = (i + k) % 2 * NO_REPLY, settings | {"messages": chat}
            template = f"{{% set {', '.join(variables)} = {tuple(variables.values())} %}}\n{ALL[name]}"
            try:
                text = expected(ALL[name], chat, flags, **settings)
            except Exception:
                with pytest.raises(Refused):
                    driver.render(template, [], flags)
                continue
            assert driver.render(template, [], flags)[0] == text
            rendered += 1
    assert rendered > 0 or name not in TEMPLATES


@pytest.mark.parametrize("name", ALL)
def test_long_conversations_fit_the_budgets(driver, name):
    many = [
        said(role, "Some words.") for _ in range(2000 if name in TEMPLATES else 250) for role in ("user", "assistant")
    ]
    for chat in many, [said("user", "word " * 400_000)]:
        assert assert_same(driver, ALL[name], chat) or name not in TEMPLATES
