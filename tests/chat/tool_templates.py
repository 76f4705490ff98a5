"""A short template for each way of writing calls and reasoning, and any in the folder NIBBLE_TEMPLATES."""

import os
import re
from pathlib import Path

from chat.json_tokenizer import json_tokenizer
from text.text_samples import write_folder


def template(call, separator="", around=("", ""), thought="", start="", macros="", tools="Tools: "):
    """`call` is Jinja, in which f is the function and c the call."""
    return (
        macros
        + f"{{% if tools %}}{tools}{{{{ tools | tojson }}}}{{% endif %}}"
        + "{% for m in messages %}<s>{{ m.role }}"
        + (f"{{% if m.reasoning_content %}}{thought % '{{ m.reasoning_content }}'}{{% endif %}}" if thought else "")
        + "{{ m.content }}{% if m.tool_calls %}"
        + around[0]
        + "{% for c in m.tool_calls %}{% set f = c.function %}"
        + f"{{{{ '' if loop.first else {separator!r} }}}}{call}{{% endfor %}}{around[1]}{{% endif %}}</s>{{% endfor %}}"
        + f"{{% if add_generation_prompt %}}<s>assistant{start}{{% endif %}}"
    )


def each_argument(text, separator="", order="items"):
    return f"{{% for k, v in f.arguments | {order} %}}{{{{ '' if loop.first else {separator!r} }}}}{text}{{% endfor %}}"


ARGUMENTS = "{{ f.arguments | tojson }}"
NAMED = '{"name": "{{ f.name }}", "arguments": ' + ARGUMENTS
THINK = "<think>\n%s\n</think>\n\n"
PLAIN_VALUE = "{{ v | tojson if v is mapping or (v is sequence and v is not string) else v }}"
GEMMA_VALUE = (
    """{% macro value(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }}"""
    "{% for k, w in v | dictsort %}{{ '' if loop.first else ',' }}{{ k }}:{{ value(w) }}{% endfor %}}"
    "{% elif v is sequence %}[{% for w in v %}{{ '' if loop.first else ',' }}{{ value(w) }}{% endfor %}]"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)

OURS = {
    "hermes": template("<tool_call>\n" + NAMED + "}\n</tool_call>", "\n", thought=THINK),
    "tagged": template(
        "<tool_call>\n<function={{ f.name }}>\n"
        + each_argument("<parameter={{ k }}>\n" + PLAIN_VALUE + "\n</parameter>\n")
        + "</function>\n</tool_call>",
        "\n",
        thought=THINK,
        start="<think>\n{{ '\n</think>\n\n' if enable_thinking is false else '' }}",
    ),
    "gemma": template(
        "<|tool_call>call:{{ f.name }}{{ value(f.arguments) }}<tool_call|>",
        thought="<|channel>thought\n%s<channel|>",
        macros=GEMMA_VALUE,
    ),
    "harmony": template(
        " to=functions.{{ f.name }}<|channel|>commentary json<|message|>" + ARGUMENTS,
        thought="<|channel|>analysis<|message|>%s<|end|><|start|>assistant",
        macros="{# <|constrain|> #}",
    ),
    "python": template(
        "{{ f.name }}(" + each_argument("""{{ k }}={{ "'" ~ v ~ "'" if v is string else v }}""", ", ") + ")",
        ", ",
        ("<|tool_call_start|>[", "]<|tool_call_end|>"),
        tools="List of tools: ",
    ),
    "ministral": template("[TOOL_CALLS]{{ f.name }}[ARGS]" + ARGUMENTS, thought="[THINK]%s[/THINK]"),
    "mistral small": template("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]" + ARGUMENTS),
    "nemo": template(NAMED + ', "id": "{{ c.id }}"}', ", ", ("[TOOL_CALLS][", "]")),
    "granite 3": template(NAMED + "}", ", ", ("<|tool_call|>[", "]")),
    "llama": template(NAMED.replace("arguments", "parameters", 1) + "}", tools="Environment: ipython "),
}
WITHOUT_TOOLS = (
    "{% for m in messages %}{{ raise_exception('turns') if (m.role == 'user') != loop.index is odd }}"
    "<s>{{ m.role }}:{{ m.content | trim }}</s>{% endfor %}{{ '<s>assistant:' if add_generation_prompt }}"
)

FOLDER = Path(os.environ["NIBBLE_TEMPLATES"]).rglob("*.jinja") if "NIBBLE_TEMPLATES" in os.environ else []
PUBLISHED = {path.name: path.read_text() for path in sorted(FOLDER)}
OUR_FAMILIES = (
    "qwen|qwq|gemma-4|gpt-?oss|lfm2.5-8B|lfm2_2_5|mistral|granite-4|llama-?3[._][123]|hermes|mimo|bielik|nemotron.3"
)


def use_template(chat, folder, source):
    """Its markers are control tokens, but for those that real tokenizers have as plain added tokens."""
    special = {"<s>", "</s>", *re.findall(r'<\|[\w"]+\|?>|<\w+\|>|\[/?[A-Z_]{4,}\]', source)} - {'<|"|>'}
    tokenizer = json_tokenizer(sorted(special), ["<think>", "</think>", "<tool_call>", "</parameter>", '<|"|>'])
    config = {"chat_template": source, "bos_token": "<s>", "eos_token": "</s>"}
    chat.use(tokenizer, write_folder(folder / "with-template", tokenizer, tokenizer_config=config))
