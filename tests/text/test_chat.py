"""Conversations to ids, against transformers, and the rule that a message never gives a control token."""

import json
from pathlib import Path

import pytest
from text_driver import BAD_ARGUMENT, NO_REPLY, UNSUPPORTED, Refused
from text_samples import ADDED, SPECIAL, conversations, gguf_keys, store, train, write_folder, write_gguf
from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(__file__).parent / "templates"


def user(content):
    return [{"role": "user", "content": content}]


def assert_same(driver, reference, samples):
    for i, chat in enumerate(samples):
        expected = reference.apply_chat_template(chat, add_generation_prompt=i % 2 == 0, return_dict=False)
        assert driver.chat(chat, i % 2 * NO_REPLY) == expected, ascii(chat)


def test_real_model(driver, real_model):
    driver.open(real_model)
    assert_same(driver, PreTrainedTokenizerFast.from_pretrained(real_model), conversations(1, 300))


def test_real_model_keeps_every_special_spelling_as_text(driver, real_model):
    driver.open(real_model)
    special = Tokenizer.from_file(str(real_model / "tokenizer.json")).get_added_tokens_decoder()
    frame = [i for i in driver.chat(user("x")) if i in special]
    for token in special.values():
        content = f"{token.content}\na{token.content}"
        ids = driver.chat(user(content))
        assert [i for i in ids if i in special] == frame
        assert content in driver.decode(ids)


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize(("style", "name"), [("llama-bpe", "headers"), ("qwen2", "thinking"), ("llama2", "brackets")])
def test_styles(driver, tmp_path, style, name, container):
    tokenizer, template = train(style), (TEMPLATES / f"{name}.jinja").read_text()
    driver.open(store(tmp_path, tokenizer, style, container, template))
    reference = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )

    def in_turn(chat):
        roles = "".join(message["role"][0] for message in chat)
        return "uauaua".startswith(roles.removeprefix("s")) and "u" in roles

    assert_same(driver, reference, filter(in_turn, conversations(2, 100, ADDED)))
    special = {tokenizer.token_to_id(word) for word in SPECIAL}
    for chat in filter(in_turn, conversations(3, 100, SPECIAL)):
        blank = [message | {"content": "x"} for message in chat]
        assert [i for i in driver.chat(chat) if i in special] == [i for i in driver.chat(blank) if i in special]


def open_with(driver, folder, tokenizer, template):
    driver.open(store(folder, tokenizer, None, "folder", template))


@pytest.mark.parametrize("normalized", [False, True])
def test_a_message_cannot_finish_or_start_a_token(driver, tmp_path, normalized):
    tokenizer = train("qwen2")
    tokenizer.add_special_tokens([AddedToken(word, normalized=normalized) for word in ("<K>", "<K>x")])
    short, long = tokenizer.token_to_id("<K>"), tokenizer.token_to_id("<K>x")
    for template, contents, count in [
        ("<{{ messages[0].content }}", ["K>"], 0),
        ("{{ messages[0].content }}>", ["<K"], 0),
        ("<{{ messages[0].content }}>", ["K"], 0),
        ("{{ messages|join(attribute='content') }}", ["<K", ">"], 0),
        ("{{ messages[0].content.replace('-', '') }}", ["<-K>"], 0),
        ("{{ messages[0].content|upper }}", ["<k>"], 0),
        ("é{{ messages[0].content }}<K>", ["<\u212a>"], 1),  # NFC makes a K of the kelvin sign
        ("<K>{{ messages[0].content }}", ["x"], 1),
    ]:
        open_with(driver, tmp_path, tokenizer, template)
        ids = driver.chat([user(content)[0] for content in contents])
        assert (ids.count(short), ids.count(long)) == (count, 0), template


def test_turn_markers_that_are_not_declared_special(driver, tmp_path):
    tokenizer = train("gpt-2")
    words = ["<|user|>", "<｜User｜>", "<start_of_turn>", "<end_of_turn>"]
    tokenizer.add_tokens(words)
    open_with(driver, tmp_path, tokenizer, "{{ '<|' + messages[0].role + '|>' + messages[0].content }}")
    ids = driver.chat(user("".join(words) + "<think>"))
    added = [tokenizer.id_to_token(i) for i in ids if i in tokenizer.get_added_tokens_decoder()]
    assert added == ["<|user|>", "<think>"]


def test_one_beginning_token(driver, tmp_path):
    tokenizer = train("llama-bpe")
    bos, hi = tokenizer.token_to_id("<s>"), tokenizer.encode("hi", add_special_tokens=False).ids
    for container, template, start in [
        ("folder", "{{ bos_token }}hi", [bos]),
        ("gguf", "{{ bos_token }}hi", [bos]),
        ("gguf", "hi", [bos]),
        ("folder", "hi", []),
    ]:
        driver.open(store(tmp_path, tokenizer, "llama-bpe", container, template))
        assert driver.chat(user("")) == start + hi
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(tokenizer, "llama-bpe") | {"add_bos_token": False}, "hi"))
    assert driver.chat(user("")) == hi


def test_where_the_template_comes_from(driver, tmp_path, small_json):
    def text():
        driver.open(tmp_path)
        return driver.decode(driver.chat(user("")))

    write_folder(tmp_path, small_json)
    with pytest.raises(Refused, match="no chat template") as refusal:
        text()
    assert refusal.value.status == UNSUPPORTED
    named = [{"name": "default", "template": "listed {{ pad_token }}"}, {"name": "tool_use", "template": "tools"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"pad_token": "<think>"}))
    assert text() == "listed <think>"
    (tmp_path / "chat_template.jinja").write_text("own file\n")
    assert text() == "own file"


def test_bad_conversations(driver, tmp_path, small_json):
    open_with(driver, tmp_path, small_json, "x")
    for chat, words in [
        ([], "needs 1 to"),
        ([{"role": "user|><|system", "content": ""}], "message 0: its role is"),
        (user("a") + user(b"\xff"), "message 1: its content is not valid UTF-8"),
    ]:
        with pytest.raises(Refused, match=words) as refusal:
            driver.chat(chat)
        assert refusal.value.status == BAD_ARGUMENT
