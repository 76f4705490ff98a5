"""A model that reasons, says a word and calls a tool, whatever it is asked."""

import json

from chat.json_tokenizer import json_tokenizer
from chat.tool_templates import OURS
from formats.scripted import script
from formats.tiny_models import Tiny, write_folder
from text import text_samples
from transformers import PreTrainedTokenizerFast

PARAMETERS = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
WEATHER = {"type": "function", "function": {"name": "weather", "description": "Tells it.", "parameters": PARAMETERS}}
REASONING, TEXT, ARGUMENTS = "Hm, well.", "Let me see.", {"town": "Köln"}
CALL = ['\n{"name": "weather", ', f'"arguments": {json.dumps(ARGUMENTS, ensure_ascii=False)}}}\n']
PIECES = ["<think>", "\nHm,", " well.\n", "</think>", "\n\nLet me", " see.\n", "<tool_call>", *CALL, "</tool_call>"]
TEMPLATE = (
    OURS["hermes"].replace("{{ m.content }}", "{{ m.content }}{{ m.tool_call_id }}")
    + "{{ mood }}{{ reasoning_effort }}"
)
SHAPE = Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=736, context=4096)


def write(folder):
    tokenizer = json_tokenizer(added=PIECES)
    config = {"chat_template": TEMPLATE, "eos_token": "</s>"}
    text_samples.write_folder(folder, tokenizer, tokenizer_config=config)
    return script(write_folder(folder, SHAPE, "F32"), [tokenizer.token_to_id(piece) for piece in (*PIECES, "</s>")])


def messages_after(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
    said = {"role": "assistant", "content": TEXT, "reasoning_content": REASONING, "tool_calls": [call]}
    return [{"role": "user", "content": "Warm?"}, said, {"role": "tool", "content": "21", "tool_call_id": call_id}]


def expected_ids(folder, call_id, **variables):
    """transformers' prompt for the turn after the call and its result."""
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), chat_template=TEMPLATE)
    how = {"tools": [WEATHER], "add_generation_prompt": True, "return_dict": False}
    return tokenizer.apply_chat_template(messages_after(call_id), **how, **variables)
