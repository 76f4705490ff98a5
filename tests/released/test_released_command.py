"""The command's arguments, and the server's routes, settings and answers, as release 0.1.0 had them."""

import json
import re

import pytest
from building import ONCE
from serve.conftest import launch, tiny  # noqa: F401

pytestmark = ONCE

# An option is followed by the values that it has to take, with "|" between them. A flag stands alone.
GPU = (
    "--backend=vulkan|webgpu --device=1 --no-subgroups --no-integer-dot --no-matrix --no-f16 --max-binding=8589934592 "
    "--max-buffer=8589934592 --max-memory=8589934592 --max-shared=16384 --max-invocations=128 --max-workgroups=16"
)
LOADING = f"--quant=q4|q8|none {GPU}"
SAMPLING = "--temp=0|1.5 --top-k=0|40 --top-p=0|0.5|1"
REPLYING = f"--system=text -n=8 --ctx=64 {SAMPLING} --min-p=0.5 --repeat-penalty=1.5 --seed=18446744073709551615"
# The positional arguments, of which those in brackets may be left out, and the options.
COMMANDS = {
    "run": ("MODEL [PROMPT]", f"--raw {REPLYING} {LOADING}"),
    "chat": ("MODEL", f"{REPLYING} {LOADING}"),
    "serve": (
        "MODEL",
        "--host=127.0.0.1 --port=0 --api-key=key --allow-host=a,b --allow-origin=* --ctx=64 --parallel=2 --cache=256 "
        f"--batch=8 --queue=0 --idle=0|60 --max-body=4096 {LOADING}",
    ),
    "perplexity": ("MODEL [FILE]", f"--ctx=64 --step {LOADING}"),
    "inspect": ("MODEL", f"--ctx=64 {LOADING}"),
    "quantize": ("MODEL", "-o=out.gguf --quant=q4|q8"),
    "logits": ("MODEL", f"--ids=1,2,3 -o=out.npy --step --batch=8 {LOADING}"),
    "tokenize": ("MODEL", ""),
    "sort": ("IN.npy", f"-o=out.npy --descending --argsort --bits=0:8 {GPU}"),
    "bench": (
        "[MODEL]",
        "-p=0,8 -n=0,8 -d=0,8 --sequences=1,2 -r=1 --warm-up=0.5 --batch=8 --rows=64 --profile --slice=2.5 --json "
        f"{SAMPLING} {LOADING}",
    ),
    "check": ("", GPU),
    "devices": ("", GPU),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_takes_its_released_arguments(program, command):
    """Arguments are read in order, so --help-all at the end is reached only if all before it were taken."""
    positionals, options = map(str.split, COMMANDS[command])
    arguments = list(positionals)
    for name, _, values in (option.partition("=") for option in options):
        for value in values.split("|"):
            arguments += [name, value, f"{name}={value}"] if value else [name]
    text = program("nibble", command, *arguments, "--help-all").stdout.decode()

    usage = re.match(rf"Usage: nibble {command}(.*) \[OPTIONS\]", text)[1].split()
    assert [name for name in usage if name[0] != "["] == [name for name in positionals if name[0] != "["]
    assert {option.split("=")[0] for option in options} <= set(re.findall(r"^  (-\S+)", text, re.MULTILINE))


def test_help_version_and_exit_statuses(program, tmp_path):
    for asking in ("--help", "-h", "help"):
        assert COMMANDS.keys() <= set(re.findall(r"^  (\w+)", program("nibble", asking).stdout.decode(), re.MULTILINE))
    assert re.fullmatch(rb"nibble \d+\.\d+\.\d+\n", program("nibble", "--version").stdout)
    program("nibble", "tokenize", "--no-such-option", status=2)
    program("nibble", "tokenize", "--", tmp_path / "missing.gguf", status=1)


SETTINGS = {
    **{"temperature": 0, "top_p": 0.9, "top_k": -1, "min_p": 0.1, "seed": -1, "ignore_eos": True, "stop": ["\x01\x02"]},
    **{"presence_penalty": 0.5, "frequency_penalty": -0.5, "repeat_penalty": 1.1},
    **{"max_tokens": 1, "max_completion_tokens": 1},
    # These change no answer, or ask for nothing.
    **{"model": "any", "user": "a", "metadata": {}, "store": False, "service_tier": "auto", "safety_identifier": "a"},
    **{"prompt_cache_key": "a", "prompt_cache_retention": "24h", "parallel_tool_calls": True, "prediction": {}},
    **{"n": 1, "best_of": 1, "tool_choice": "auto", "function_call": "none", "response_format": {"type": "text"}},
    **{"modalities": ["text"], "tools": [], "functions": [], "logit_bias": {}, "echo": False, "suffix": ""},
}
MESSAGES = [{"role": "developer", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "b"}]}]
CHAT = SETTINGS | {"messages": MESSAGES, "logprobs": True, "top_logprobs": 1}
COMPLETION = SETTINGS | {"prompt": "a", "logprobs": 1}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}

# What answers have to hold. A type stands for any value of that type, and a list for its first items.
ENVELOPE = {"id": str, "created": int, "model": str}
USAGE = {"prompt_tokens": int, "completion_tokens": 1, "total_tokens": int}
USAGE["prompt_tokens_details"] = {"cached_tokens": int}
LOGPROB = {"token": str, "logprob": float, "bytes": list}
ENDED = {"index": 0, "finish_reason": "length"}
CHAT_CHOICE = ENDED | {
    "message": {"role": "assistant", "content": str},
    "logprobs": {"content": [LOGPROB | {"top_logprobs": [LOGPROB]}]},
}
COMPLETION_CHOICE = ENDED | {
    "text": str,
    "logprobs": {"tokens": [str], "token_logprobs": [float], "top_logprobs": [dict], "text_offset": [int]},
}
MODEL = {"id": str, "object": "model", "created": int, "owned_by": str, "max_model_len": 256}
ERROR = {"error": {"message": str, "type": "invalid_request_error", "param": object, "code": object}}
METRICS = (
    "up requests_running requests_waiting prompt_tokens_total cached_tokens_total generated_tokens_total "
    "preemptions_total hang_ups_total responses_total_200 first_token_seconds_bucket_+Inf first_token_seconds_sum "
    "first_token_seconds_count"
)


def assert_holds(found, wanted, where="answer"):
    if isinstance(wanted, dict):
        for key, part in wanted.items():
            assert key in found, f"{where} has no {key}"
            assert_holds(found[key], part, f"{where}.{key}")
    elif isinstance(wanted, list):
        for index, part in enumerate(wanted):
            assert_holds(found[index], part, f"{where}[{index}]")
    else:
        assert isinstance(found, wanted) if isinstance(wanted, type) else found == wanted, f"{where} is {found!r}"


def test_the_server_keeps_its_routes(launch):  # noqa: F811
    def answer(path, body=None, status=200, method=None):
        response = server.call(path, body, method=method)
        assert response.status == status, response.text
        return json.loads(response.text)

    def events(path, body):
        response = server.call(path, body | STREAMED)
        *chunks, last = re.findall(r"^data: (.*)", response.text, re.MULTILINE)
        assert response.getheader("Content-Type").startswith("text/event-stream") and last == "[DONE]"
        return list(map(json.loads, chunks))

    with launch("--ctx", 256) as server:
        chat = ENVELOPE | {"object": "chat.completion", "choices": [CHAT_CHOICE], "usage": USAGE}
        completion = ENVELOPE | {"object": "text_completion", "choices": [COMPLETION_CHOICE], "usage": USAGE}
        assert_holds(answer("/v1/chat/completions", CHAT), chat)
        assert_holds(answer("/v1/completions", COMPLETION), completion)
        assert_holds(answer("/v1/completions", COMPLETION | {"prompt": [1, 2]}), completion)

        first, *_, last = events("/v1/chat/completions", CHAT)
        opening = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant"}}]}
        assert_holds([first, last], [ENVELOPE | opening, {"usage": USAGE}])
        first, *_, last = events("/v1/completions", COMPLETION)
        assert_holds([first, last], [{"object": "text_completion", "choices": [{"text": str}]}, {"usage": USAGE}])

        models = answer("/v1/models")
        assert_holds(models, {"object": "list", "data": [MODEL]})
        assert_holds(answer("/v1/models/" + models["data"][0]["id"]), MODEL)
        assert_holds(answer("/health"), {"status": "ok"})
        assert set(METRICS.split()) <= server.metrics().keys()
        assert server.call("/health", method="HEAD").status == 200
        assert server.call("/v1/completions", method="OPTIONS").status == 204
        assert_holds(answer("/v1/completions", "{", status=400), ERROR)
        assert_holds(answer("/no-such-route", status=404), ERROR)
        assert_holds(answer("/v1/completions", status=405), ERROR)
