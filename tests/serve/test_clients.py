"""What clients really send: other servers' settings, replayed histories, and text with any character."""

import json
import random

import numpy as np
import pytest
import torch
from formats.scripted import script
from formats.tiny_models import write_folder
from serve.conftest import SHAPE
from tokenizers import Tokenizer
from transformers import RepetitionPenaltyLogitsProcessor

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "the quick brown fox"}]
# "Ā" is the byte 0, and the two after it are the bytes of "é".
SCRIPT = ["H", "i", "Ā", "Ã", "©", "<|im_start|>", "u", "s", "<s>", "!", "</s>"]
SAID = "Hi\0éus!"
TOOL = {"name": "f", "parameters": {"type": "object"}}


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return Tokenizer.from_file(str(tiny / "tokenizer.json"))


@pytest.fixture(scope="module")
def scripted(launch, tiny, tokenizer, tmp_path_factory):
    """A server whose model says SCRIPT."""
    folder = tmp_path_factory.mktemp("scripted")
    for path in tiny.glob("tokenizer*.json"):
        (folder / path.name).write_bytes(path.read_bytes())
    script(write_folder(folder, SHAPE, "F32"), list(map(tokenizer.token_to_id, SCRIPT)))
    with launch("--ctx", 256, model=folder) as running:
        yield running


def chunks_of(server, path, **body):
    *events, done, _ = server.call(path, body | {"stream": True}).text.split("\n\n")
    assert done == "data: [DONE]"
    return [json.loads(event.removeprefix("data: ")) for event in events]


@pytest.mark.parametrize(
    "stop, text, tokens",
    [
        (["<|im_start|>"], "Hi\0é", 6),
        ("<s>", "Hi\0éus", 9),
        (["never", "é<|im_start|>us"], "Hi\0", 8),
        (["éu"], "Hi\0", 7),
        (["\0"], "Hi", 3),
        (["<|im_start|>x", "<|im", "start", "<unk>", ""], SAID, 11),
    ],
)
def test_a_stop_string_may_hold_a_control_token(scripted, stop, text, tokens):
    reply = scripted.post(CHAT, messages=HELLO, stop=stop)
    [choice] = reply["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")
    assert reply["usage"]["completion_tokens"] == tokens
    prompt = "Hi\0éus<|im_start|>."  # a stop string in the prompt ends nothing
    assert (
        "".join(c["choices"][0]["text"] for c in chunks_of(scripted, "/v1/completions", prompt=prompt, stop=stop))
        == text
    )


def test_offsets_count_text_that_is_held_back(scripted):
    [choice] = scripted.post(prompt="é.", stop="Hi\0éx", logprobs=1)["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == (SAID, [2, 3, 4, 5, 5, 6, 6, 7, 8, 8])
    assert choice["logprobs"]["top_logprobs"][2] == {"\0": pytest.approx(0, abs=1e-3)}


def test_a_reply_with_nul_can_be_sent_back(scripted):
    def ask(*messages):
        return scripted.openai().chat.completions.create(model="", messages=[*HELLO, *messages, *HELLO])

    said = ask().choices[0].message
    assert said.content == SAID
    lengths = [ask(message).usage.prompt_tokens for message in (said, {"role": "assistant", "content": "Hi"})]
    assert lengths[0] > lengths[1] + 2


def test_any_text_gives_the_tokens_of_the_tokenizers_library(server, tokenizer):
    """Two prompts are the same if the model makes the same of them. Half a surrogate pair counts as U+FFFD."""
    characters = ["a", " ", "\0", "\\", "u0000", '"', "/", "'", ":", "é", "😀", "\ud83d", "\ude00", "\U0002d800"]
    rng = random.Random(0)

    def result(prompt):
        reply = server.post(prompt=prompt, max_tokens=1, temperature=0, logprobs=3, ignore_eos=True)
        return reply["usage"]["prompt_tokens"], reply["choices"]

    for text in [*characters, *("".join(rng.choices(characters, k=6)) for _ in range(30))]:
        mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert result(text) == result(tokenizer.encode(mended).ids), ascii(text)


@pytest.mark.parametrize(
    "given, meant",
    [
        ({"role": "assistant", "content": None, "refusal": "I cannot."}, "I cannot."),
        ({"role": "assistant", "content": [{"type": "refusal", "refusal": "I cannot."}]}, "I cannot."),
        ({"role": "assistant", "content": "yes", "refusal": None, "annotations": [], "tool_calls": []}, "yes"),
        ({"role": "assistant"}, ""),
        ({"role": "user", "content": "cut \ud83d"}, "cut \ufffd"),
        ({"role": "user", "content": [{"type": "text", "text": "a\0b"}]}, "a\0b"),
    ],
)
def test_messages_of_a_replayed_history(server, given, meant):
    def result(message):
        reply = server.post(CHAT, messages=[message, *HELLO], max_tokens=8, temperature=0)
        return reply["usage"]["prompt_tokens"], reply["choices"]

    assert result(given) == result({"role": given["role"], "content": meant})


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "none"},
        {"functions": [TOOL], "function_call": "none"},
        {"reasoning_effort": "none", "verbosity": "medium", "modalities": ["text"]},
        {"cache_prompt": True, "id_slot": -1, "n_probs": 0, "typical_p": 1.0, "mirostat": 0, "mirostat_tau": 5},
        {"cache_prompt": False, "repetition_penalty": 1, "top_k": -1, "best_of": 1, "skip_special_tokens": True},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_settings_that_change_nothing(server, settings):
    asked = {"messages": HELLO, "max_tokens": 8, "temperature": 0}
    assert server.post(CHAT, **asked, **settings)["choices"] == server.post(CHAT, **asked)["choices"]


@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens", "n_predict"])
def test_minus_one_tokens_is_the_rest_of_the_context(server, key):
    reply = server.post(prompt=[1] * 200, ignore_eos=True, **{key: -1})
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (56, "length")
    assert json.loads(server.call("/v1/completions", {"prompt": [1], key: -2}).text)["error"]["param"] == key


def test_all_64_bits_of_a_seed_count(server):
    def text(seed):
        return server.post(prompt=[1], seed=seed, temperature=2, ignore_eos=True)["choices"][0]["text"]

    assert len(set(map(text, [2**64 - 1, 2**64 - 2, 2**63, 2**63 - 1, 2**32 - 1, 0]))) == 6
    assert text(2**64 - 1) == text(-1)


def test_repetition_penalty_equals_transformers(server, tokenizer, reference):
    """The prompt is longer than the 64 tokens that repeat_penalty covers."""
    prompt = list(range(300, 500))

    def expected(window):
        ids = list(prompt)
        for _ in range(30):
            scores = torch.tensor(reference(ids, as_logits=True)[-1:])
            ids.append(int(RepetitionPenaltyLogitsProcessor(3.0)(torch.tensor([ids[-window:]]), scores).argmax()))
        return tokenizer.decode(ids[len(prompt) :])

    def text(**penalty):
        return server.post(prompt=prompt, max_tokens=30, temperature=0, ignore_eos=True, **penalty)["choices"][0][
            "text"
        ]

    assert text(repetition_penalty=3) == text(repeat_penalty=3, repeat_last_n=-1) == expected(256)
    assert text(repeat_penalty=3) == expected(64) != expected(256)
    assert text(repeat_penalty=3, repeat_last_n=0) == text()


def test_no_prompt_starts_a_document(server, reference):
    """This tokenizer puts nothing before a text, so a document starts after the token that ended the last."""
    expected = reference([SHAPE.config().eos_token_id])[0].max()
    for prompt in ({}, {"prompt": None}, {"prompt": ""}):
        reply = server.post(**prompt, max_tokens=1, temperature=0, logprobs=0)
        assert reply["usage"]["prompt_tokens"] == 1
        np.testing.assert_allclose(reply["choices"][0]["logprobs"]["token_logprobs"], [expected], atol=0.02)


@pytest.mark.parametrize("path, asked", [(CHAT, {"messages": HELLO}), ("/v1/completions", {"prompt": "a"})])
def test_every_chunk_has_usage_if_the_last_does(scripted, path, asked):
    *chunks, last = chunks_of(scripted, path, **asked, stream_options={"include_usage": True})
    assert {chunk["usage"] for chunk in chunks} == {None}
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], len(SCRIPT))
    assert not any("usage" in chunk for chunk in chunks_of(scripted, path, **asked))


def test_stop_token_ids(scripted, tokenizer):
    [choice] = scripted.post(prompt="a", stop_token_ids=[tokenizer.token_to_id("u")])["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("Hi\0é", "stop")


def test_a_wrong_method_is_told_the_right_ones(server):
    for path, allowed in [(CHAT, "POST, OPTIONS"), ("/v1/models/model", "GET, HEAD, OPTIONS")]:
        response = server.call(path, method="DELETE")
        assert (response.status, response.getheader("Allow")) == (405, allowed)
