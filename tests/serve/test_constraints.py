"""What only a constraint can make a random model say; biases; several choices; and a prompt's logprobs."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pydantic
import pytest
from chat.test_schemas import CONDITION, ZOD, Record, Tree, validator
from tokenizers import Tokenizer

HELLO = [{"role": "user", "content": "the quick brown fox"}]
TOLERANCE = 0.02  # as for the logprobs of a reply: keys and values are f16
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return Tokenizer.from_file(str(tiny / "tokenizer.json"))


@pytest.fixture(scope="module")
def closing(tokenizer):
    """Biases that make its strings and arrays end."""
    return {"logit_bias": {tokenizer.token_to_id(text): 6 for text in '"]}'}, "temperature": 2}


def texts_of(reply):
    assert [choice["index"] for choice in reply["choices"]] == list(range(len(reply["choices"])))
    return [
        c["text"] if "text" in c else c["message"]["content"] for c in reply["choices"] if c["finish_reason"] == "stop"
    ]


@pytest.mark.long
def test_thousands_of_replies_keep_to_their_schemas(launch, closing, has_gpu):
    """In a cache so small that some are preempted, and go on from where they were."""
    schemas = [Tree.model_json_schema(), CONDITION, ZOD, Record.model_json_schema()]
    with launch("--ctx", 256, "--cache", 1024, "--parallel", 32) as server, ThreadPoolExecutor(2) as pool:

        def sample(seed):
            schema = schemas[seed % len(schemas)]
            wanted = {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}
            texts = texts_of(
                server.post(CHAT, messages=HELLO, n=128, seed=1000 * seed, response_format=wanted, **closing)
            )
            assert [text for text in texts if not validator(schema).is_valid(json.loads(text))] == []
            return texts

        texts = [text for batch in pool.map(sample, range(64 if has_gpu else 18)) for text in batch]
        assert len(texts) > 2000 and len(set(texts)) > 1500 and server.metrics()["preemptions_total"] > 0


class Verdict(pydantic.BaseModel):
    guilty: bool
    years: int = pydantic.Field(ge=0, le=30)


def test_the_clients_parse_their_models(server):
    client, theirs = server.openai(), server.anthropic().messages
    assert (
        client.chat.completions.parse(model="", messages=HELLO, response_format=Verdict).choices[0].message.parsed.years
        <= 30
    )
    assert client.responses.parse(model="", input="Well?", text_format=Verdict).output_parsed.years <= 30
    wanted = {"format": {"type": "json_schema", "schema": Verdict.model_json_schema()}}
    Verdict.model_validate_json(
        theirs.create(model="", max_tokens=200, messages=HELLO, output_config=wanted).content[0].text
    )


def test_a_forced_call_is_valid(launch):
    how = {"tools": [openai.pydantic_function_tool(Verdict)], "tool_choice": "required", "parallel_tool_calls": False}
    with launch("--ctx", 1024) as server:
        [choice] = server.openai().chat.completions.parse(model="", messages=HELLO, **how).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == (
        "tool_calls",
        None,
    ) and call.function.parsed_arguments.years <= 30


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"response_format": {"type": "json_object"}}, r"\{.*\}"),
        ({"grammar": 'root ::= "é" [0-9]{3}'}, r"é\d{3}"),
        ({"guided_choice": ["yes", "no"]}, "yes|no"),
        ({"structured_outputs": {"regex": "(😀|ab)+"}}, "(😀|ab)+"),
    ],
)
def test_each_way_to_ask(server, closing, settings, pattern):
    for path, prompt in (CHAT, {"messages": HELLO}), ("/v1/completions", {"prompt": "a", "max_tokens": 200}):
        texts = texts_of(server.post(path, n=4, seed=0, **prompt, **settings, **closing))
        assert texts and all(re.fullmatch(pattern, text, re.S) for text in texts)


def test_a_bias_is_added_to_the_logits(server, reference, tokenizer):
    logits = reference([5, 6], as_logits=True)[-1]
    second, best = np.argsort(logits)[-2:].tolist()
    gap = float(logits[best] - logits[second])
    for bias, token in ({second: gap + 0.01}, second), ({second: gap - 0.01}, best), ({best: -100}, second):
        reply = server.post(prompt=[5, 6], max_tokens=1, temperature=0, logit_bias=bias, logprobs=0, ignore_eos=True)
        assert reply["choices"][0]["logprobs"]["token_logprobs"] == pytest.approx(
            [reference([5, 6])[-1][token]], abs=1e-3
        )


def test_choices_share_their_prompt_and_come_in_order(launch):
    prompts, how = [[7] * 100, [8, 9]], {"max_tokens": 6, "ignore_eos": True}
    with launch("--ctx", 256, "--parallel", 2, "--queue", 0) as server:
        together = server.post(prompt=prompts, n=3, seed=5, **how)
        assert server.metrics()["cached_tokens_total"] == 2 * 96
        alone = [
            server.post(prompt=prompt, seed=5 + i, **how)["choices"][0]["text"] for prompt in prompts for i in range(3)
        ]
        streamed = [""] * 6
        for chunk in server.openai().completions.create(
            model="", prompt=prompts, n=3, seed=5, stream=True, extra_body=how
        ):
            streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert [choice["text"] for choice in together["choices"]] == alone == streamed and len(set(alone)) == 6
    assert (together["usage"]["prompt_tokens"], together["usage"]["completion_tokens"]) == (102, 36)


@pytest.mark.parametrize("more", [0, 1])
def test_echo_gives_the_logprobs_of_the_prompt(server, reference, tokenizer, more):
    text = "the quick " * 20
    ids = tokenizer.encode(text).ids
    scores = reference(ids)
    for choice in server.post(prompt=[text, ids], echo=True, logprobs=1, max_tokens=more, temperature=0)["choices"]:
        given = choice["logprobs"]
        assert choice["text"].startswith(text) and "".join(given["tokens"][: len(ids)]) == text
        assert (given["token_logprobs"][0], given["top_logprobs"][0], len(given["tokens"])) == (
            None,
            None,
            len(ids) + more,
        )
        np.testing.assert_allclose(
            given["token_logprobs"][1 : len(ids)], scores[np.arange(len(ids) - 1), ids[1:]], atol=TOLERANCE
        )
        assert [max(top.values()) for top in given["top_logprobs"][1:]] == pytest.approx(
            scores.max(1)[: len(ids) - 1 + more], abs=TOLERANCE
        )
        assert given["text_offset"][:2] == [0, len(given["tokens"][0])]


def test_the_recommended_settings_and_parse_special(launch, tiny, tmp_path, nibble, reference, tokenizer):
    folder = shutil.copytree(tiny, tmp_path / "model")
    ids = tokenizer.encode("a<s>").ids
    second, best = np.argsort(reference(ids)[-1])[-2:].tolist()
    (folder / "generation_config.json").write_text(
        json.dumps({"top_k": 1, "temperature": 1.5, "suppress_tokens": [best]})
    )
    how = {"prompt": "a<s>", "n": 8, "max_tokens": 1, "ignore_eos": True}
    with launch("--ctx", 256, "--parse-special", model=folder) as server:
        assert {choice["text"] for choice in server.post(**how)["choices"]} == {tokenizer.decode([second])}
        assert len({choice["text"] for choice in server.post(**how, top_k=0, seed=0)["choices"]}) > 1
    assert len({nibble("run", folder, "a", "-n", 4, "--quant", "none", "--seed", seed).stdout for seed in (1, 2)}) == 1
