"""Chats, through the wheel. The model `caller` reasons, says a few words and calls a tool, whatever it is asked."""

import gc
import json
import pickle
import re
import shutil
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import pydantic
import pytest
from building import ONCE
from chat.tool_caller import ARGUMENTS, REASONING, TEXT, WEATHER, expected_ids
from formats.adapters import random_adapter
from formats.tiny_models import reference_model

pytestmark = ONCE
CALLING = {"tools": [WEATHER], "temperature": 0}


def weather(town: str):
    """Tells it."""


@pytest.mark.parametrize("tool", [WEATHER, WEATHER["function"], weather], ids=["whole", "bare", "function"])
def test_a_reply_has_reasoning_text_and_calls(caller, tool):
    reply = caller.chat("Warm?", tools=[tool], temperature=0)
    assert (reply.reasoning, str(reply), reply.finish_reason) == (REASONING, TEXT, "tool_calls")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("weather", ARGUMENTS)]


def test_a_reply_and_a_result_go_back_as_transformers_has_them(caller, tool_caller):
    messages = [{"role": "user", "content": [{"type": "text", "text": "Warm?"}]}]
    reply = caller.chat(messages, **CALLING)
    (call,) = reply.tool_calls
    for said in (reply, json.loads(json.dumps(reply.message))):
        later = caller.chat([*messages, said, call.result(21)], variables={"mood": "glad"}, max_tokens=1, **CALLING)
        assert later.prompt_tokens == len(expected_ids(tool_caller, call.id, mood="glad"))
        assert later.kept_tokens > 0 and (later.reply_tokens, later.finish_reason) == (1, "length")


def test_a_prediction_changes_no_reply(package, tool_caller):
    with package.Model(tool_caller, draft="auto") as drafting:
        for prediction in (f"<think>\n{REASONING}\n</think>\n\nLet us see.", ""):
            reply = drafting.chat("Warm?", prediction=prediction, **CALLING)
            assert (reply.reasoning, reply.text, reply.tool_calls[0].arguments) == (REASONING, TEXT, ARGUMENTS)
        with pytest.raises(TypeError, match="needs to be a string"):
            drafting.chat("Warm?", prediction=7)
    with pytest.raises(ValueError, match="none, auto, lookup"):
        package.Model(tool_caller, draft="other")


def test_a_cache_in_q8_saves_smaller_states(package, caller, tool_caller):
    with package.Model(tool_caller, kv="q8") as small:
        assert [model.chat("Warm?", **CALLING).text for model in (caller, small)] == [TEXT, TEXT]
        assert len(small.save_state()) < 0.7 * len(caller.save_state())


def test_a_restored_state_spares_the_prompt(package, caller, tool_caller):
    first = caller.chat("Warm in Köln?", **CALLING)
    state = caller.save_state()
    with package.Model(tool_caller) as other:
        with pytest.raises(package.Error) as failure:
            other.restore_state(state[:-1])
        assert failure.value.status == package.Status.BAD_FILE
        other.restore_state(bytearray(state))
        again = other.chat("Warm in Köln?", **CALLING)
    assert again.kept_tokens == first.prompt_tokens and str(again) == TEXT


def test_an_adapter_acts_as_in_the_command(package, nibble, model, tmp_path):
    random_adapter(reference_model(model), tmp_path)
    with package.Model(model, adapter=tmp_path, adapter_strength=8) as adapted, package.Model(model) as plain:
        ours, without = (str(each.chat("Hi", max_tokens=8, temperature=0)) for each in (adapted, plain))
    theirs = nibble("run", model, "Hi", "-n", 8, "--temp", 0, "--lora", tmp_path, "--lora-strength", 8).stdout.decode()
    assert ours == theirs.removesuffix("\n") != without


def test_a_stream_comes_in_pieces(caller):
    stream = caller.stream("Warm?", **CALLING)
    pieces = list(stream)
    assert [piece for piece in pieces if piece] == ["Let me", " see."]
    assert "".join(piece.reasoning for piece in pieces) == REASONING
    assert [pieces[-1].tool_call] == stream.reply.tool_calls


def test_stops_and_tool_choices(caller):
    assert str(caller.chat("Warm?", stop=" see", temperature=0)) == "Let me"
    assert not caller.chat("Warm?", tool_choice="none", **CALLING).tool_calls
    with pytest.raises(Exception, match="rain"):
        caller.chat("Warm?", tool_choice="rain", **CALLING)


class Order(pydantic.BaseModel):
    drink: Literal["tea", "café"]
    cups: int = pydantic.Field(ge=1, le=9)


def test_constraints_hold(caller):
    how = {"seed": 1, "max_tokens": 400}
    assert isinstance(caller.chat("Order.", schema=Order, **how).parsed, Order)
    jsonschema.validate(
        caller.chat("Order.", schema=Order.model_json_schema(), **how).parsed, Order.model_json_schema()
    )
    assert re.fullmatch(r"\d{3}", str(caller.chat("Order.", regex=r"\d{3}", **how)))
    assert str(caller.chat("Order.", choices=["yes", "né"], **how)) in ("yes", "né")
    assert str(caller.chat("Order.", grammar='root ::= "ab"', **how)) == "ab"
    with pytest.raises(ValueError, match="ended with 'length'"):
        _ = caller.chat("Order.", schema=Order, max_tokens=1).parsed


def test_sampling_follows_the_seed(package, model):
    with package.Model(model) as tiny:
        texts = [str(tiny.chat("Hi", max_tokens=8, temperature=2, seed=seed)) for seed in (1, 1, 2, None, None)]
        assert texts[0] == texts[1] and len(set(texts)) == 4
        assert tiny.chat("Hi", max_tokens=8, top_p=0).text == tiny.chat("Hi", max_tokens=8, temperature=0).text
        with pytest.raises(package.Error, match="leave no room for a reply in a context of 128") as failure:
            tiny.chat("word " * 200)
        assert failure.value.status == package.Status.CONTEXT_FULL


@pytest.mark.parametrize(
    "messages, options, kind, words",
    [
        ("Hi", {"max_tokens": 0}, ValueError, "max_tokens is 0"),
        ("Hi", {"top_k": -1}, ValueError, "top_k is -1"),
        ("Hi", {"temp": 1}, TypeError, "'temp' is no option"),
        ("Hi", {"regex": "a", "schema": {}}, ValueError, "schema and regex"),
        ("Hi", {"regex": "a\0b"}, ValueError, "NUL"),
        (["Hi"], {}, TypeError, "'role'"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, TypeError, "'text'"),
        ("Hi", {"temperature": -1}, "Error", "temperature"),
        ("Hi", {"schema": {"contains": {}}}, "Error", "contains"),
    ],
)
def test_a_wrong_request_names_its_fault(package, caller, messages, options, kind, words):
    with pytest.raises(package.Error if kind == "Error" else kind, match=words):
        caller.stream(messages, **options)
    assert str(caller.chat("Warm?", **CALLING)) == TEXT


def test_errors_have_the_librarys_words(package, nibble, tmp_path):
    (path := tmp_path / "modèle.gguf").write_bytes(b"GGUF")
    with pytest.raises(package.Error) as failure:
        package.Model(path)
    assert f"nibble: {failure.value}\n" == nibble("inspect", path, status=1).stderr
    assert pickle.loads(pickle.dumps(failure.value)).status == package.Status.BAD_FILE


def test_a_later_reply_ends_a_stream_that_was_left(caller):
    left = caller.stream("Warm?", **CALLING)
    next(left)
    assert str(caller.chat("Warm?", **CALLING)) == TEXT
    with pytest.raises(RuntimeError, match="ended by a later reply"):
        next(left)


def test_threads_take_turns(caller):
    next(caller.stream("Warm?"))  # which is dropped, and so holds up no thread
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda index: "".join(caller.stream(f"Warm {index}?", **CALLING)), range(8), timeout=300)
        assert list(texts) == [TEXT] * 8


def test_ctrl_c_leaves_the_model_usable(caller):
    """The signal comes from another thread, which has to run while this one is in its chat."""
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        caller.chat("Warm?", regex="a{1000}b{1000}c{1000}")
    assert str(caller.chat("Warm?", **CALLING)) == TEXT


def test_closing_and_dropping_free_the_gpu(package, tool_caller, tmp_path):
    gpu = package.Gpu()
    model = package.Model(shutil.copytree(tool_caller, tmp_path / "modèle"), gpu=gpu)
    stream = model.stream("Warm?")
    model.close()
    for use in (lambda: next(stream), lambda: model.chat("Warm?")):
        with pytest.raises(ValueError, match="closed"):
            use()
    dropped, watched = package.Model(tool_caller, gpu=gpu), weakref.ref(gpu)
    next(dropped.stream("Warm?"))
    gpu = model = stream = dropped = None
    gc.collect()
    assert watched() is None
