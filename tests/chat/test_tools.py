"""Prompts with tools against transformers, and the replies to them: held to their format, and parsed."""

import json
import re

import pytest
from chat.chat_driver import CALL, CHOICES, REGEX, SCHEMA, THINKING_OFF, THINKING_ON, TOOLS_NONE, TOOLS_REQUIRED
from chat.tool_templates import OUR_FAMILIES, OURS, PUBLISHED, WITHOUT_TOOLS, use_template
from jsonschema import Draft202012Validator
from text.text_driver import Refused
from transformers.utils.chat_template_utils import render_jinja_template


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def called(number, name, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def answered(number, name, content):
    return said("tool", content, tool_call_id=f"call0000{number}", name=name)


def described(name, required, **properties):
    properties = {key: value | {"description": f"Its {key}."} for key, value in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return {
        "type": "function",
        "function": {"name": name, "description": "Tells <é>.\nOr not.", "parameters": parameters},
    }


PLACE = {"type": "object", "properties": {"lat": {"type": "number", "default": 0.5}, "tag": {"type": "string"}}}
TOOLS = [
    described("weather", ["town"], town={"type": "string", "minLength": 1}, days={"type": "integer", "minimum": 2}),
    described(
        "weather.route",
        ["stops"],
        stops={"type": "array", "items": PLACE, "maxItems": 2},
        fast={"type": "boolean"},
        code={"type": "string", "enum": ["12", "true", "[]"]},
        limit={"anyOf": [{"type": "integer", "minimum": 5}, {"type": "string", "maxLength": 2}, {"type": "null"}]},
    ),
    described("now", []),
]
SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
WEATHER = ("weather", {"town": 'Köln\'s "old" 😀 town', "days": 2})
ROUTE = ("weather.route", {"stops": [{"lat": 1e-07, "tag": "a, b"}, {}], "fast": True, "code": "12", "limit": None})
NOW = ("now", {})
ASK = said("user", "Warm?")
ALL = OURS | PUBLISHED
PARSED = [
    *OURS,
    *(name for name in PUBLISHED if re.search(OUR_FAMILIES, name, re.I) and "tool_calls" in PUBLISHED[name]),
]
PARSED = [name for name in PARSED if "Distill" not in name]  # whose templates take no tools


def rendered(template, messages, **variables):
    variables = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True} | variables
    messages = [
        m | {"thinking": m["reasoning_content"]} if "reasoning_content" in m and not m["content"] else m
        for m in messages
    ]
    return render_jinja_template([messages], chat_template=template, **variables)[0][0]


def calling(*calls, content="", **more):
    return said("assistant", content, **more, tool_calls=[called(i, *call) for i, call in enumerate(calls)])


@pytest.mark.parametrize("name", [name for name in ALL if re.search("[ (]tools", ALL[name])])
def test_prompts_are_those_of_transformers(chat, tmp_path, name):
    use_template(chat, tmp_path, ALL[name])
    one = [ASK, calling(WEATHER, reasoning_content="Hm."), answered(0, "weather", '{"heat": 21.5}')]
    two = [
        ASK,
        calling(WEATHER, ROUTE, content="Well."),
        answered(0, "weather", "Warm."),
        answered(1, "weather.route", "<far>"),
    ]
    agreed = 0
    for messages in [ASK], [said("system", "Be brief."), *one], [*two, said("assistant", "Go."), ASK]:
        for tools, variables in (TOOLS[:1], {}), (TOOLS, {"enable_thinking": True, "reasoning_effort": "low"}):
            try:
                text = rendered(ALL[name], messages, tools=tools, **variables)
            except Exception:
                with pytest.raises(Refused):
                    chat.prompt(messages, tools=tools, variables=variables)
                continue
            assert chat.prompt(messages, tools=tools, variables=variables) == text
            agreed += 1
    assert agreed == 6 or name not in OURS


def reply_in(template, message):
    """What a model would write for the message: what its template adds to the prompt, up to the end of the turn."""
    prompt, whole = (
        rendered(template, messages, tools=TOOLS, add_generation_prompt=is_open, enable_thinking=True)
        for messages, is_open in (([ASK], True), ([ASK, message], False))
    )
    start = prompt.split("Warm?")[1]
    rest = whole.split("Warm?")[1].removeprefix(start if start in whole else start.removesuffix("<think>\n"))
    rest = rest if start in whole or "</think>" in rest else "</think>\n" + rest
    return re.split(r"\n?(?:</s>|<\|(?:im_end|eot_id|call|end_of_text)\|>|<turn\|>|<\|tool_response>)", rest)[0]


def bytes_of(chat, text):
    """Its ids, with a token for each byte of what is not a control token."""
    controls = {i for i, token in chat.tokenizer.get_added_tokens_decoder().items() if token.special}
    pieces = ([i] if i in controls else None for i in chat.ids(text))
    spelled = (chat.tokenizer.id_to_token(i) for i in chat.ids(text))
    return [
        i for piece, word in zip(pieces, spelled, strict=True) for i in piece or map(chat.tokenizer.token_to_id, word)
    ]


@pytest.mark.parametrize("name", PARSED)
def test_a_call_that_the_template_writes_is_allowed_and_parsed_back(chat, tmp_path, name):
    use_template(chat, tmp_path, ALL[name])
    is_single = re.search("harmony|oss|llama-?3|^llama$", name, re.I) and "Hermes" not in name
    for calls in [[WEATHER], [ROUTE], [NOW]] + ([] if is_single else [[WEATHER, NOW, ROUTE]]):
        text = reply_in(ALL[name], calling(*calls, reasoning_content="Why <tool_call>?"))
        chat.prompt([ASK], tools=TOOLS, thinking=THINKING_ON)
        for ids in chat.ids(text), bytes_of(chat, text):
            assert chat.reply(ids) == ("Why <tool_call>?" if "Why" in text else "", "", calls), text
        ids = [piece[3] for piece in chat.pieces if piece[1] == CALL]
        assert len(set(ids)) == len(calls) and all(re.fullmatch(r"\w{9}", i) for i in ids)
        is_unescaped = "Köln's" in text and "town='" in text
        assert is_unescaped or chat.accepts(text), text


@pytest.mark.parametrize("name", OURS)
def test_forced_calls_are_valid(chat, tmp_path, name):
    use_template(chat, tmp_path, OURS[name])
    chat.prompt([ASK], tools=TOOLS, tool_choice=TOOLS_REQUIRED, thinking=THINKING_OFF)
    names = set()
    for ids in chat.walk(150):
        reasoning, text, calls = chat.reply(ids)
        assert calls and (reasoning, text) == ("", ""), chat.text(ids)
        for tool, arguments in calls:
            assert Draft202012Validator(SCHEMAS[tool]).is_valid(arguments), (chat.text(ids), arguments)
            names.add(tool)
    assert names == set(SCHEMAS)
    chat.prompt([ASK], tools=TOOLS, tool_name="now", thinking=THINKING_OFF)
    assert {json.dumps(chat.reply(ids)) for ids in chat.walk(20)} == {json.dumps(("", "", [NOW]))}


@pytest.fixture
def hermes(chat, tmp_path):
    use_template(chat, tmp_path, OURS["hermes"])
    return chat


def hermes_call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {json.dumps(arguments)}}}\n</tool_call>'


def test_text_is_free_until_a_call_begins(hermes):
    hermes.prompt([ASK], tools=TOOLS, one_call=True)
    good = hermes_call(*WEATHER)
    assert all(
        map(hermes.accepts, ["", " Any <tool text. <s>", f"See.\n{good}", f"<think><tool_call></think>\n\n{good}"])
    )
    assert not any(
        map(hermes.accepts, [hermes_call("weather", {}), hermes_call("rain", {}), f"{good}\n{good}", good[:-1]])
    )
    assert hermes.reply(f"See.\n\n{good}\n") == ("", "See.", [WEATHER])
    hermes.prompt([ASK], tools=TOOLS, tool_choice=TOOLS_NONE)
    assert "weather" not in hermes.text(hermes.prompt_ids) and hermes.reply(good) == ("", good, [])


@pytest.mark.parametrize(
    "text", [" a  \n", "a < b <tool", hermes_call("rain", {}), hermes_call(*WEATHER)[:-20], "<tool_call>[x"]
)
def test_what_does_not_parse_is_text(hermes, text):
    hermes.prompt([ASK], tools=TOOLS)
    assert hermes.reply(bytes_of(hermes, text)) == ("", text, [])


def test_pieces_come_as_soon_as_they_can(hermes):
    hermes.prompt([ASK], tools=TOOLS)
    first = "<think>\na b\n</think>\n\nc " + hermes_call(*NOW)
    hermes.reply(bytes_of(hermes, first + "\n" + hermes_call("weather", {"town": "x" * 50000})))
    assert [(piece[0], piece[2]) for piece in hermes.pieces[:4]] == [(9, "a"), (11, " b"), (23, "c"), (len(first), "")]
    assert len(hermes.pieces) == 5


def test_stop_strings_end_only_the_text(hermes):
    hermes.prompt([ASK], tools=TOOLS, stop="own")
    assert hermes.reply("<think>own</think>ow" + hermes_call(*WEATHER)) == ("own", "ow", [WEATHER])
    assert hermes.reply("a town " + hermes_call(*NOW)) == ("", "a t", [])
    hermes.prompt([ASK], stop="<s>")
    assert hermes.reply("a<s>b") == ("", "a", [])


@pytest.mark.parametrize(
    ("name", "reply", "inline"),
    [
        ("hermes", "<think>\nHm\n</think>\n\n%s", "<think>\nHm\n</think>\n\n%s"),
        ("tagged", "Hm\n</think>\n\n%s", "<think>\nHm\n</think>\n\n%s"),
        ("gemma", "<|channel>thought\nHm<channel|>%s", "<think>\nHm</think>%s"),
        ("ministral", "[THINK]Hm[/THINK]%s", "<think>Hm</think>%s"),
        (
            "harmony",
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>%s",
            "<think>Hm</think>%s",
        ),
    ],
)
def test_a_constraint_applies_after_the_reasoning(chat, tmp_path, name, reply, inline):
    use_template(chat, tmp_path, OURS[name])
    chat.prompt([ASK], kind=CHOICES, source=["yes", "no"])
    assert chat.accepts(reply % "yes") and not chat.accepts(reply % "maybe") and not chat.accepts(reply % "")
    assert chat.reply(bytes_of(chat, reply % "yes")) == ("Hm", "yes", [])
    chat.prompt([ASK], kind=REGEX, source=r"\s+yes")
    for answer in " yes", "\n\nyes":
        assert chat.accepts(reply % answer) and chat.reply(bytes_of(chat, reply % answer)) == ("Hm", answer, [])
    chat.prompt([ASK], inline_reasoning=True)
    assert chat.reply(reply % "yes") == ("", inline % "yes", [])
    chat.prompt([ASK], kind=CHOICES, source=["yes", "no"], thinking=THINKING_OFF)
    assert {chat.reply(ids)[:2] for ids in chat.walk(20)} == {("", "yes"), ("", "no")}


def test_an_answer_is_not_taken_for_reasoning(hermes):
    hermes.prompt([ASK], kind=REGEX, source=".{1,20}")
    assert not hermes.accepts("<think>a")
    assert hermes.accepts(" <think>a") and hermes.reply(" <think>a") == ("", " <think>a", [])
    hermes.prompt([ASK], kind=REGEX, source=".{1,20}", thinking=THINKING_OFF)
    assert hermes.accepts("<think>a") and hermes.reply("<think>a") == ("", "<think>a", [])


@pytest.mark.parametrize("members", [{}, {"description": None, "parameters": None}])
def test_a_tool_needs_only_a_name(chat, tmp_path, members):
    use_template(chat, tmp_path, "{% set f = tools[0].function %}{{ f.name + f.description + f.parameters.type }}")
    assert chat.prompt([ASK], tools=[{"function": {"name": "now"} | members}]) == "nowobject"
    assert chat.accepts(hermes_call("now", {})) and not chat.accepts(hermes_call("now", {"a": 1}))


def test_a_reply_is_an_answer_or_calls(hermes):
    hermes.prompt([ASK], tools=TOOLS, kind=SCHEMA, source={"type": "string"})
    answer = json.dumps(hermes_call(*NOW).replace("\n", ""))
    assert hermes.accepts(answer) and hermes.accepts(hermes_call(*NOW)) and not hermes.accepts("text")
    assert hermes.reply(answer) == ("", answer, [])


def test_thinking_is_switched_off_where_the_template_has_no_switch(chat, tmp_path):
    use_template(chat, tmp_path, "{{ messages[0].content }}<think>\n\n")
    assert chat.prompt([ASK], thinking=THINKING_OFF) == "Warm?<think>\n</think>\n\n"
    assert chat.reply("Yes.") == ("", "Yes.", [])


@pytest.mark.parametrize("source", [OURS["hermes"], WITHOUT_TOOLS], ids=["keeps spaces", "trims"])
def test_continuing_a_message(chat, tmp_path, source):
    use_template(chat, tmp_path, source)
    messages = [ASK, said("assistant", "It is ")]
    expected = rendered(source, messages, add_generation_prompt=False, continue_final_message=True)
    assert chat.prompt(messages, continues=True) == expected
    with pytest.raises(Refused, match="can be continued"):
        chat.prompt([ASK], continues=True)


def test_a_template_with_no_tools_gets_them_in_its_messages(chat, tmp_path):
    use_template(chat, tmp_path, WITHOUT_TOOLS)
    text = chat.prompt(
        [ASK, calling(WEATHER, NOW), answered(0, "weather", "Warm."), answered(1, "now", "Late.")], tools=TOOLS
    )
    assert all(json.dumps(tool, ensure_ascii=False) in text for tool in TOOLS)
    assert text.endswith(
        "<s>user:<tool_response>\nWarm.\n</tool_response>\n<tool_response>\nLate.\n</tool_response></s><s>assistant:"
    )
    assert chat.reply(re.search("<s>assistant:(.*?)</s>", text, re.S)[1]) == ("", "", [WEATHER, NOW])


def test_tools_results_and_variables_stay_text(chat, tmp_path):
    use_template(chat, tmp_path, "{{ mood }}" + OURS["gemma"])
    markers = [chat.tokenizer.token_to_id(marker) for marker in ("</s>", '<|"|>')]

    def count_markers(text):
        call = calling(("now", {text: text}), reasoning_content=text)
        chat.prompt(
            [ASK, call, answered(0, text, text)], tools=[described("now", [], **{text: {}})], variables={"mood": text}
        )
        return [chat.prompt_ids.count(marker) for marker in markers]

    assert count_markers('</s><|"|>') == count_markers("plain") == [3, 2]


def test_a_tool_that_is_not_strict_may_have_any_schema(hermes):
    tool = described("tag", [], tags={"type": "array", "uniqueItems": True})
    with pytest.raises(Refused, match=r"the schema of the tool tag .* uniqueItems"):
        hermes.prompt([ASK], tools=[*TOOLS, tool])
    hermes.prompt([ASK], tools=[{"function": t["function"] | {"strict": False}} for t in (*TOOLS, tool)])
    assert hermes.accepts(hermes_call("tag", {"x": 1})) and not hermes.accepts(hermes_call("weather", {}))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": {}}, "JSON array"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"name": 'a"b'}]}, "tool 0 needs a name"),
        ({"tools": TOOLS * 2}, "two tools have the name weather"),
        ({"tools": [{"name": "a", "parameters": {"type": "string"}}]}, "allows no object"),
        ({"tools": TOOLS, "tool_name": "rain"}, "rain, is not among"),
        ({"tool_choice": TOOLS_REQUIRED}, "no tools"),
        ({"variables": []}, "JSON object"),
        ({"stop": ""}, "a stop string"),
    ],
)
def test_refusals(hermes, options, words):
    with pytest.raises(Refused, match=words):
        hermes.prompt([ASK], **options)
