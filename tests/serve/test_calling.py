"""Calls and reasoning in each protocol, through the official clients."""

import json

import anthropic
import openai
import pytest
from chat.tool_caller import ARGUMENTS, PARAMETERS, PIECES, REASONING, TEXT, WEATHER, expected_ids, messages_after

ASK = [{"role": "user", "content": "Warm?"}]
ANY = {"model": "any", "temperature": 0}
FLAT = [{"type": "function", **WEATHER["function"]}]
THEIRS = {
    "model": "any",
    "max_tokens": 50,
    "tools": [{"name": "weather", "description": "Tells it.", "input_schema": PARAMETERS}],
}


@pytest.fixture(scope="module")
def caller(launch, tool_caller):
    with launch("--ctx", 1024, "--api-key", "key", model=tool_caller) as running:
        yield running


@pytest.fixture(scope="module")
def client(caller):
    return caller.openai("key")


def test_chat(client, tool_caller):
    whole = client.chat.completions.create(messages=ASK, tools=[WEATHER], **ANY)
    with client.chat.completions.stream(messages=ASK, tools=[WEATHER], **ANY) as stream:
        streamed = stream.get_final_completion()
    for [choice] in whole.choices, streamed.choices:
        message, [call] = choice.message, choice.message.tool_calls
        assert (choice.finish_reason, message.reasoning_content, message.content) == ("tool_calls", REASONING, TEXT)
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", ARGUMENTS)
    history = [*ASK, whole.choices[0].message, {"role": "tool", "content": "21", "tool_call_id": call.id}]
    again = client.chat.completions.create(messages=history, tools=[WEATHER], max_tokens=1, **ANY)
    assert again.usage.prompt_tokens == len(expected_ids(tool_caller, call.id))


def test_a_call_that_is_cut_short_is_text(client):
    [choice] = client.chat.completions.create(messages=ASK, tools=[WEATHER], max_tokens=8, **ANY).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)
    assert choice.message.content == "".join(PIECES[4:8]).lstrip()


def test_tool_choice(client):
    def reply(choice):
        return (
            client.chat.completions.create(
                messages=ASK, tools=[WEATHER], tool_choice=choice, seed=0, max_tokens=60, **ANY
            )
            .choices[0]
            .message
        )

    assert reply("none").tool_calls is None and reply("none").content.endswith("</tool_call>")
    for forced in "required", {"type": "function", "function": {"name": "weather"}}:
        assert reply(forced).reasoning_content == REASONING and TEXT not in (reply(forced).content or "")


def test_a_flag_keeps_reasoning_inline(launch, tool_caller):
    with launch("--inline-reasoning", "--ctx", 1024, model=tool_caller) as server:
        message = server.post("/v1/chat/completions", messages=ASK, **ANY)["choices"][0]["message"]
    assert message == {"role": "assistant", "content": "".join(PIECES)}


def test_tokenizing(client, tool_caller, nibble):
    body = {
        "messages": messages_after("abc"),
        "tools": [WEATHER],
        "chat_template_kwargs": {"mood": "!"},
        "reasoning_effort": "low",
    }
    ids, root = (
        expected_ids(tool_caller, "abc", mood="!", reasoning_effort="low"),
        str(client.base_url).removesuffix("v1/"),
    )
    assert client.post(root + "tokenize", body=body, cast_to=object) == {
        "tokens": ids,
        "count": len(ids),
        "max_model_len": 1024,
    }
    assert nibble("tokenize", tool_caller, "--chat", stdin=json.dumps(body).encode()).stdout.split() == [
        b"%d" % i for i in ids
    ]
    text = client.post(root + "detokenize", body={"tokens": ids}, cast_to=object)["prompt"]
    assert text.endswith("<s>tool21abc</s><s>assistant!low")
    ids = client.post(root + "tokenize", body={"content": "é<s>"}, cast_to=object)["tokens"]
    assert len(ids) > 2 and client.post(root + "detokenize", body={"tokens": ids}, cast_to=object)["content"] == "é<s>"


def test_responses(client, tool_caller):
    whole = client.responses.create(input="Warm?", tools=FLAT, **ANY)
    with client.responses.stream(input=ASK, tools=FLAT, **ANY) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == TEXT
    openai.types.responses.Response.model_validate(whole.to_dict())
    for response in whole, streamed:
        thought, _, call = response.output
        assert (response.status, thought.content[0].text, response.output_text) == ("completed", REASONING, TEXT)
        assert (call.name, json.loads(call.arguments)) == ("weather", ARGUMENTS)
    history = [*ASK, *whole.output, {"type": "function_call_output", "call_id": call.call_id, "output": "21"}]
    again = client.responses.create(input=history, tools=FLAT, max_output_tokens=1, **ANY)
    assert (again.status, again.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert again.usage.input_tokens == len(expected_ids(tool_caller, call.call_id))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ({"input": [None, 1]}, "needs a 'role'"),
    ],
)
def test_what_responses_lack_is_named(client, settings, words):
    with pytest.raises(openai.BadRequestError, match=words):
        client.responses.create(**{"input": "Warm?"} | ANY | settings)


def test_anthropic(caller, tool_caller):
    messages, greedy = caller.anthropic("key").messages, {"extra_body": {"temperature": 0}}
    whole = messages.create(messages=ASK, **THEIRS, **greedy)
    with messages.stream(messages=ASK, **THEIRS, **greedy) as stream:
        assert "".join(stream.text_stream) == TEXT
        streamed = stream.get_final_message()
    anthropic.types.Message.model_validate(whole.to_dict())
    for message in whole, streamed:
        thought, text, call = message.content
        assert (message.stop_reason, thought.thinking, text.text) == ("tool_use", REASONING, TEXT)
        assert (call.name, call.input, message.usage.output_tokens) == ("weather", ARGUMENTS, len(PIECES) + 1)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "21"}]}
    history = [*ASK, {"role": "assistant", "content": whole.content}, {"role": "user", "content": [result]}]
    counted = messages.count_tokens(model="any", messages=history, tools=THEIRS["tools"])
    assert counted.input_tokens == len(expected_ids(tool_caller, call.id))

    stopped = messages.create(messages=ASK, system="Be brief.", stop_sequences=["x", "me"], **THEIRS, **greedy)
    assert (stopped.stop_reason, stopped.stop_sequence, stopped.content[1].text) == ("stop_sequence", "me", "Let ")
    continued = messages.create(messages=[*ASK, {"role": "assistant", "content": "So:\n\nLet me"}], **THEIRS, **greedy)
    assert continued.content[0].text == " see."


def tokens_of(client, **body):
    return client.post(str(client.base_url).removesuffix("v1/") + "tokenize", body=body, cast_to=object)["tokens"]


def test_messages_of_one_role_in_a_row_are_joined(caller, client):
    joined = [{"role": "system", "content": "A\nB"}, {"role": "user", "content": "C\nD"}]
    count = len(tokens_of(client, messages=joined))
    users = [{"role": "user", "content": "C"}, {"role": "user", "content": [{"type": "text", "text": "D"}]}]
    items = [{"role": "developer", "content": "B"}, *users]
    assert (
        client.responses.create(instructions="A", input=items, max_output_tokens=1, **ANY).usage.input_tokens == count
    )
    assert (
        caller.anthropic("key").messages.count_tokens(model="any", system="A\nB", messages=users).input_tokens == count
    )


def test_a_result_cannot_hold_the_tags_of_a_call(client):
    def tokens(result):
        messages = [*ASK, {"role": "tool", "content": result}]
        return tokens_of(client, messages=messages)

    [tag] = tokens_of(client, content="<tool_call>")
    assert tokens("<tool_call>").count(tag) == tokens("21").count(tag)


def test_anthropic_errors_have_their_shape_and_are_logged_without_the_text(caller):
    with pytest.raises(anthropic.AuthenticationError) as caught:
        caller.anthropic("wrong").messages.create(messages=ASK, **THEIRS)
    assert caught.value.body["error"]["type"] == "authentication_error"
    picture = [{"role": "user", "content": [{"type": "text", "text": "A secret."}, {"type": "image"}]}]
    with pytest.raises(anthropic.BadRequestError, match="image"):
        caller.anthropic("key").messages.create(messages=picture, **THEIRS)
    lines = caller.log.read_text().splitlines()[-2:]
    assert [line.split(":")[0] for line in lines] == [f"Refused /v1/messages with {status}" for status in (401, 400)]
    assert "secret" not in caller.log.read_text()
