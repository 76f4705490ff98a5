"""What GGUF files leave out or get wrong about control tokens, against the tokenizers that the models come with."""

import json

import pytest
from formats.tiny_models import Tiny
from formats.tiny_models import write_folder as write_weights
from text_driver import PARSE_SPECIAL
from text_samples import conversations, gguf_keys, store, texts, train, write_folder, write_gguf
from tokenizers import AddedToken, Tokenizer, pre_tokenizers
from transformers import PreTrainedTokenizerFast

NORMAL, UNUSED = 1, 5
PHI3_TOKENS = ["<|endoftext|>", "<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]
PHI3_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %}"
    "{{ '<|assistant|>\n' }}"
)


def assert_same_chats(driver, tokenizer, template, count=60):
    reference = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )
    for chat in conversations(4, count):
        assert driver.chat(chat) == reference.apply_chat_template(chat, return_dict=False), ascii(chat)


def phi3(more=(), strips=True):
    tokenizer = train("llama2", size=700)
    tokenizer.add_special_tokens([*PHI3_TOKENS, *more])
    description = json.loads(tokenizer.to_str())
    for token in description["added_tokens"]:
        token["rstrip"] = strips and token["content"] not in ("<unk>", "<s>", "<|endoftext|>")
    description["added_tokens"] = [token for token in description["added_tokens"] if "<0x" not in token["content"]]
    return Tokenizer.from_str(json.dumps(description))


@pytest.mark.parametrize(
    "architecture, name, more, strips",
    [
        ("phi3", "Phi3", [], True),
        ("phi3", "a fine-tuned model", [], True),
        ("llama", "PHI-3 Mini", [], True),
        ("llama", None, ["<|placeholder1|>"], True),
        ("llama", "another model with such tokens", [], False),
    ],
)
def test_phi3s_tokens_swallow_white_space(driver, tmp_path, architecture, name, more, strips):
    reference = phi3(more, strips)
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(reference, "llama2"), PHI3_TEMPLATE, architecture, name))
    assert_same_chats(driver, reference, PHI3_TEMPLATE)
    for text in texts(5, 100, [*PHI3_TOKENS, "<s>", "</s>"]):
        assert driver.encode(text, PARSE_SPECIAL) == reference.encode(text, add_special_tokens=False).ids, ascii(text)


def test_phi3s_tokenizer_is_written_to_gguf(driver, nibble, fails, llama_cpp, tmp_path):
    reference, out = phi3(["<|placeholder1|>"]), tmp_path / "out.gguf"
    folder = write_weights(store(tmp_path, reference, None, "folder", PHI3_TEMPLATE), Tiny(vocabulary=720, layers=1))
    nibble("quantize", folder, "-o", out)
    driver.open(out)
    assert_same_chats(driver, reference, PHI3_TEMPLATE, 10)
    prompt = "<|user|>\nthe quick<|end|>\n<|assistant|>\n"
    assert llama_cpp.tokenize(out, prompt) == reference.encode(prompt, add_special_tokens=False).ids
    write_folder(folder, phi3(["<|placeholder1|>"], strips=False))
    fails("lacks rstrip", "quantize", folder, "-o", out)


def mistral_template(before_question, before_end, before_answer):
    return (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
        f"{{{{ '{before_answer}' + m.content + eos_token }}}}{{% else %}}"
        f"{{{{ '{before_question}' + m.content + '{before_end}[/INST]' }}}}{{% endif %}}{{% endfor %}}"
    )


@pytest.mark.parametrize("version", ["0.2", "0.3"])
def test_mistrals_template_writes_the_first_space_itself(driver, tmp_path, version):
    """Its tokenizer.json puts a space only before the whole text."""
    description = train("llama2", size=700).to_str()
    if version == "0.2":
        reference = Tokenizer.from_str(description.replace("[INST]", "[other]"))
        template = mistral_template(" [INST] ", " ", " ")
    else:
        reference, template = Tokenizer.from_str(description), mistral_template("[INST] ", "", " ")
        reference.add_special_tokens(["[/INST]"])
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(reference, "llama2"), template))
    reference.normalizer = None
    reference.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    assert_same_chats(driver, reference, template)


@pytest.mark.parametrize("space", ["", " "])
def test_mistrals_messages_are_encoded_each_alone(driver, tmp_path, space):
    """As mistral-common does, whether or not the template writes the space."""
    reference = train("llama2", size=700)
    reference.add_special_tokens(["[/INST]"])
    template = mistral_template("[INST]" + space, "", space)
    driver.open(write_gguf(tmp_path / "a.gguf", gguf_keys(reference, "llama2"), template))
    start, end, opening, closing = map(reference.token_to_id, ["<s>", "</s>", "[INST]", "[/INST]"])
    for text in ("the quick", " the quick", "\n7"):
        ids = reference.encode(text, add_special_tokens=False).ids
        chat = [{"role": role, "content": text} for role in ("user", "assistant")]
        assert driver.chat(chat) == [start, opening, *ids, closing, *ids, end]


def with_types(tokenizer, style, kind, words):
    keys = gguf_keys(tokenizer, style)
    for word in words:
        keys["token_type"][tokenizer.token_to_id(word)] = kind
    return keys


@pytest.mark.parametrize(
    "style, container, kind, words",
    [
        ("gemma", "gguf", NORMAL, ["<end_of_turn>"]),
        ("gemma", "gguf", NORMAL, ["<start_of_turn>", "<end_of_turn>", "<s>", "</s>"]),
        ("gemma", "gguf", UNUSED, ["<end_of_turn>"]),
        ("qwen2", "gguf", NORMAL, ["<|im_start|>", "<|im_end|>", "[INST]"]),
        ("gemma", "folder", NORMAL, ["<start_of_turn>", "<end_of_turn>"]),
    ],
)
def test_a_marker_listed_as_text_acts_as_in_a_clean_file(driver, nibble, tmp_path, style, container, kind, words):
    tokenizer = train(style, size=700)
    tokenizer.add_special_tokens(["<start_of_turn>", "<end_of_turn>"])
    template = "{{ bos_token }}" + "".join(word + "{{ messages[0].content }}" for word in words)
    clean = write_gguf(tmp_path / "clean.gguf", gguf_keys(tokenizer, style), template)
    if container == "gguf":
        faulty = write_gguf(tmp_path / "faulty.gguf", with_types(tokenizer, style, kind, words), template)
    else:
        description = json.loads(tokenizer.to_str())
        description["model"]["vocab"] |= {word: tokenizer.token_to_id(word) for word in words}
        description["added_tokens"] = [token for token in description["added_tokens"] if token["content"] not in words]
        faulty = store(tmp_path, description, None, "folder", template)

    def behaviour(path):
        ends, text = driver.open(path), " a".join(words)
        chat = driver.chat([{"role": "user", "content": text}])
        return ends, chat, driver.decode(chat), driver.encode(text), driver.encode(text, PARSE_SPECIAL)

    assert behaviour(faulty) == behaviour(clean)
    assert tokenizer.token_to_id("<end_of_turn>") in driver.open(faulty)
    assert nibble("tokenize", clean, stdin=b"a").stderr == ""
    warnings = nibble("tokenize", faulty, stdin=b"a").stderr.splitlines()
    assert len(warnings) == len(words) and all(any(f" {word} " in line for line in warnings) for word in words)


def test_pieces_that_only_look_like_markers_stay_text(driver, nibble, tmp_path):
    words = ["</s>", "<|>", "<||>", "<div>", "<|a"]
    tokenizer = train("gpt-2", size=400)
    tokenizer.add_tokens(words)
    keys = with_types(tokenizer, "gpt-2", NORMAL, words) | {"eos_token_id": tokenizer.token_to_id("<|im_end|>")}
    path = write_gguf(tmp_path / "a.gguf", keys)
    assert driver.open(path) == [keys["eos_token_id"]]
    assert driver.decode(list(map(tokenizer.token_to_id, words))) == "".join(words)
    assert nibble("tokenize", path, stdin=b"a").stderr == ""


def test_many_warnings_are_counted(nibble, tmp_path):
    tokenizer, words = train("gpt-2", size=400), [f"<|extra_{i}|>" for i in range(100)]
    tokenizer.add_tokens([AddedToken(word, special=True) for word in words])
    path = write_gguf(tmp_path / "a.gguf", with_types(tokenizer, "gpt-2", NORMAL, words))
    warnings = nibble("tokenize", path, stdin=b"a").stderr.splitlines()
    assert warnings[8:] == ["nibble: 92 more warnings are left out"]
