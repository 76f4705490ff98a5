"""--draft, and OpenAI's `prediction`."""

import json

import pytest

DRAFTS = "--tuning", "other"  # a software driver's own tuning makes none
HI = [{"role": "user", "content": "hi"}]
SCHEMA = {"type": "array", "items": {"enum": ["the quick brown fox"]}, "minItems": 8, "maxItems": 8}
ASKED = {"messages": HI, "temperature": 0, "max_tokens": 200, "json_schema": SCHEMA}


@pytest.fixture(scope="module")
def drafting(launch):
    with launch("--ctx", 256, *DRAFTS) as running:
        yield running


def text_and_drafts(answer):
    details = answer["usage"]["completion_tokens_details"]
    counts = details["accepted_prediction_tokens"], details["rejected_prediction_tokens"]
    return answer["choices"][0]["message"]["content"], *counts


def test_drafts_keep_to_a_schema_and_are_counted(drafting, launch):
    with launch("--ctx", 256, *DRAFTS, "--draft", "none") as server:
        plain, *none = text_and_drafts(server.post("/v1/chat/completions", **ASKED))
    before = drafting.metrics()
    text, accepted, rejected = text_and_drafts(drafting.post("/v1/chat/completions", **ASKED))
    assert text == plain and json.loads(text) == 8 * ["the quick brown fox"] and none == [0, 0] and accepted > 0
    after = drafting.metrics()
    assert [after[f"{name}_drafts_total"] - before[f"{name}_drafts_total"] for name in ("accepted", "rejected")] == [
        accepted,
        rejected,
    ]


def test_a_prediction_is_drafted_from(launch, tool_caller):
    def ask(**more):
        return client.chat.completions.create(model="", messages=HI, temperature=0, **more)

    with launch("--ctx", 256, *DRAFTS, "--inline-reasoning", model=tool_caller) as server:
        client = server.openai()
        plain = ask()
        text = plain.choices[0].message.content
        for content in (text, [{"type": "text", "text": part} for part in (text[:9], text[9:])]):
            predicted = ask(prediction={"type": "content", "content": content})
            assert predicted.choices[0].message.content == text
            details = predicted.usage.completion_tokens_details, plain.usage.completion_tokens_details
            assert details[0].accepted_prediction_tokens > details[1].accepted_prediction_tokens


@pytest.mark.parametrize("content", [7, [None, {"text": 7}], "", "\0", "long " * 5000], ids=range(5))
def test_a_prediction_that_is_of_no_use_changes_nothing(drafting, content):
    asked = {"prompt": "the", "temperature": 0, "max_tokens": 5}
    assert drafting.post(prediction={"content": content}, **asked)["choices"] == drafting.post(**asked)["choices"]
