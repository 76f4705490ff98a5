"""The API, through the official client."""

import json
import shutil

import numpy as np
import openai
import pytest
import torch
from formats import layer_kinds
from formats.tiny_models import reference_logits
from serve.conftest import TEMPLATE
from transformers import PreTrainedTokenizerFast

HELLO = [{"role": "user", "content": "the quick brown fox"}]
GREEDY = {"model": "any", "temperature": 0, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def client(server):
    return server.openai()


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return PreTrainedTokenizerFast(
        tokenizer_file=str(tiny / "tokenizer.json"), eos_token="</s>", chat_template=TEMPLATE
    )


def continued(reference, ids, count, presence=0, frequency=0):
    new = []
    for _ in range(count):
        times = np.bincount(new, minlength=704)
        new.append(int((reference(ids + new)[-1] - presence * (times > 0) - frequency * times).argmax()))
    return new


def test_models(client):
    [model] = client.models.list()
    assert model.id == "model" == client.models.retrieve("model").id
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("another")


def test_a_chat_equals_transformers_whole_and_streamed(client, tokenizer, reference):
    messages = [{"role": "system", "content": "be\nbrief"}, *HELLO]
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    expected = tokenizer.decode(continued(reference, ids, 40), skip_special_tokens=True)
    whole = client.chat.completions.create(messages=messages, max_tokens=40, **GREEDY)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (expected, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(ids), 40)

    messages[0] = {"role": "developer", "content": [{"type": "text", "text": text} for text in ("be", "brief")]}
    usage = {"stream_options": {"include_usage": True}}
    with client.chat.completions.stream(messages=messages, max_completion_tokens=40, **usage, **GREEDY) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
    assert len(chunks) > 20 and chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks[:-1]) == expected
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("length", len(ids) + 40)


def test_a_prompt_in_each_form(client, tokenizer, reference):
    ids = tokenizer.encode("lazy dogs")
    expected = tokenizer.decode(continued(reference, ids, 16), skip_special_tokens=True)
    for prompt in ("lazy dogs", ["lazy dogs"], ids, [ids]):
        assert client.completions.create(prompt=prompt, **GREEDY).choices[0].text == expected
    assert "".join(c.choices[0].text for c in client.completions.create(prompt=ids, stream=True, **GREEDY)) == expected


@pytest.mark.parametrize("presence, frequency", [(2, 0), (0, 1.5), (-1, -0.5)])
def test_penalties_count_generated_tokens(client, tokenizer, reference, presence, frequency):
    ids = list(range(300, 400))
    expected = continued(reference, ids, 60, presence, frequency)
    assert expected != continued(reference, ids, 60)
    penalties = {"presence_penalty": presence, "frequency_penalty": frequency}
    reply = client.completions.create(prompt=ids, max_tokens=60, **penalties, **GREEDY)
    assert reply.choices[0].text == tokenizer.decode(expected, skip_special_tokens=True)


def test_a_seed_fixes_the_text(client):
    def text(**how):
        return client.completions.create(model="", prompt="a", max_tokens=30, **how).choices[0].text

    assert text(seed=-5) == text(seed=-5) != text(seed=6)
    assert text() != text()
    assert text(top_p=0) == text(extra_body={"top_k": 1}) == text(extra_body={"min_p": 1}) == text(temperature=0)


def test_stops_anywhere_in_the_text(client):
    def ask(**how):
        return client.completions.create(prompt="lazy dogs", max_tokens=30, **how, **GREEDY)

    text = ask().choices[0].text
    for start in range(0, len(text) - 8, 5):
        stops = [text[start : start + 4] + "\x01 never", text[start + 1 : start + 8]]
        expected = text[: text.index(stops[1])]
        whole, chunks = ask(stop=stops).choices[0], [chunk.choices[0] for chunk in ask(stop=stops, stream=True)]
        assert (whole.text, whole.finish_reason) == (expected, "stop")
        assert ("".join(chunk.text for chunk in chunks), chunks[-1].finish_reason) == (expected, "stop")
    assert "".join(chunk.choices[0].text for chunk in ask(stop=text[-3:] + "\x01", stream=True)) == text


def test_a_reply_ends_at_an_end_token_or_the_context(client):
    replies = [client.chat.completions.create(model="", messages=HELLO, temperature=2, seed=s) for s in range(12)]
    ends = {(reply.choices[0].finish_reason, reply.usage.total_tokens == 256) for reply in replies}
    assert ends == {("stop", False), ("length", True)}


def test_logprobs_equal_transformers(client, tokenizer, reference):
    ids = tokenizer.apply_chat_template(HELLO, return_dict=False)
    new = continued(reference, ids, 12)
    expected = np.sort(reference(ids + new)[len(ids) - 1 : -1])[:, ::-1]
    asked = {"messages": HELLO, "max_tokens": 12, "logprobs": True, "top_logprobs": 20} | GREEDY
    reply = client.chat.completions.create(**asked).choices[0]
    entries = reply.logprobs.content
    np.testing.assert_allclose([[top.logprob for top in e.top_logprobs] for e in entries], expected[:, :20], atol=0.02)
    assert all((e.token, e.logprob) == (e.top_logprobs[0].token, e.top_logprobs[0].logprob) for e in entries)
    assert bytes(byte for e in entries for byte in e.bytes).decode(errors="replace") == reply.message.content
    chunks = client.chat.completions.create(stream=True, **asked)
    assert [e.token for chunk in chunks for e in chunk.choices[0].logprobs.content] == [e.token for e in entries]


def test_logprobs_of_drawn_tokens_ignore_the_temperature(launch, bare, reference):
    with launch(model=bare) as server:
        reply = server.openai().completions.create(model="", prompt=[5], temperature=2, seed=1, logprobs=2).choices[0]
        assert server.call("/v1/completions", {"prompt": "text"}).status == 400
        # Stop strings work on these ids as on any text.
        same = {"model": "", "prompt": [5], "temperature": 2, "seed": 1, "stream": True}
        for stop in (reply.text[10:17], reply.text[-5:] + "x"):
            chunks = server.openai().completions.create(stop=stop, **same)
            assert "".join(chunk.choices[0].text for chunk in chunks) == reply.text.split(stop)[0]
    ids, logprobs = [5, *map(int, reply.text.split())], reply.logprobs
    expected = reference(ids)[:-1]
    np.testing.assert_allclose(logprobs.token_logprobs, expected[range(16), ids[1:]], atol=0.02)
    assert [{*map(int, top)} for top in logprobs.top_logprobs] == [
        {token, *np.argsort(-row)[:2]} for token, row in zip(ids[1:], expected, strict=True)
    ]
    assert all(reply.text.startswith(*pair) for pair in zip(logprobs.tokens, logprobs.text_offset, strict=True))


def test_a_repeated_prefix_is_not_run_again(client, tokenizer, reference):
    """The penalty shows that the sampler knows the tokens that were skipped."""
    ids = list(range(500, 600))

    def ask(prompt):
        settings = GREEDY | {"extra_body": {"ignore_eos": True, "repeat_penalty": 3}}
        reply = client.completions.create(prompt=prompt, max_tokens=20, **settings)
        return reply.usage.prompt_tokens_details.cached_tokens, reply.choices[0].text

    first = ask(ids)
    assert (first[0], ask(ids)) == (0, (96, first[1]))
    assert [ask(prompt)[0] for prompt in (ids[:96], [*ids[:70], 1], [1, *ids[1:]], ids[32:])] == [64, 64, 0, 0]


@pytest.mark.parametrize(
    "key, value",
    [
        ("tools", [{"type": "web_search"}]),
        ("tool_choice", "required"),
        ("response_format", {"type": "json_schema", "json_schema": {"schema": {"contains": {}}}}),
        ("n", 129),
        ("logit_bias", {"704": 1}),
        ("reasoning_effort", 1),
        ("functions", [{"name": "f"}]),
        ("é" * 50, 1),
        ("temperature", 2.5),
        ("top_p", "1"),
        ("max_tokens", 0),
        ("seed", 0.5),
        ("stream", 1),
        ("stop", [1]),
        ("stop", ["a"] * 17),
        ("top_logprobs", 3),
        ("messages", []),
        ("messages", [1]),
        ("messages", [{"role": "function", "content": "4"}]),
        ("messages", [{"role": "user", "content": [{"type": "image_url"}]}]),
    ],
)
def test_a_setting_that_is_wrong_or_lacking_is_named(client, key, value):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(model="", messages=HELLO, extra_body={key: value})
    assert caught.value.type == "invalid_request_error"
    assert caught.value.param == key or not key.isascii()


def test_settings_that_ask_for_nothing_pass(client):
    nothing = {"tools": [], "n": 1, "response_format": {"type": "text"}, "logit_bias": {}, "user": "u", "stop": None}
    assert (
        client.chat.completions.create(model="", messages=HELLO, max_tokens=1, **nothing).usage.completion_tokens == 1
    )


@pytest.mark.parametrize(
    "body, words",
    [
        ({"prompt": [1] * 256}, "256 tokens leave no room for a reply in a context of 256"),
        ({"prompt": [704]}, "from 0 to 703"),
        ({"prompt": ["a", "b"], "n": 65}, "more than 128 choices"),
        ({"prompt": []}, "empty"),
        ({"prompt": "a", "suffix": "b"}, "'suffix'"),
        (b"", "not JSON"),
        (b'{"prompt": "\xff"}', "not JSON"),
        (b"[1]", "JSON object"),
        (b'{"metadata":' + b"[" * 64 + b"1", "more than 64 deep"),
        pytest.param(b'{"metadata":[' + b"{}," * 99999, " values", id="many values"),
    ],
)
def test_bad_bodies(server, body, words):
    response = server.call("/v1/completions", body)
    assert response.status == 400 and words in json.loads(response.text)["error"]["message"]


@pytest.mark.long
def test_a_recurrent_model_does_not_run_a_first_turn_again(launch, tiny, tmp_path):
    """Its template opens each reply's reasoning and drops the earlier ones', so the first prompt's end changes."""
    layer_kinds.make("qwen3.5", vocab_size=708).save_pretrained(tmp_path)
    for path in tiny.glob("tokenizer*.json"):
        shutil.copy(path, tmp_path)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE + "<think>")
    first, how = [{"role": "user", "content": "the quick " * 25}], {"max_tokens": 4, "temperature": 0, "logprobs": True}
    second = [*first, {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}, *HELLO]
    with launch("--ctx", 256, model=tmp_path) as server:
        length = server.post("/v1/chat/completions", messages=first, **how)["usage"]["prompt_tokens"]
        resumed = server.post("/v1/chat/completions", messages=second, **how)
        ids = server.post("/tokenize", messages=second)["tokens"]
    assert resumed["usage"]["prompt_tokens_details"]["cached_tokens"] == (length - 16) // 32 * 32 > 64
    expected = torch.tensor(reference_logits(layer_kinds.make("qwen3.5", vocab_size=708), ids)[-1]).log_softmax(0)
    assert resumed["choices"][0]["logprobs"]["content"][0]["logprob"] == pytest.approx(float(expected.max()), abs=0.02)
