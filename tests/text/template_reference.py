"""Renders a template with transformers, and compares nibble's text with that."""

import pytest
from text_driver import Refused
from transformers.utils.chat_template_utils import render_jinja_template

MESSAGES = [
    {"role": "system", "content": "  Be brief.\n"},
    {"role": "user", "content": 'Héllo, "wörld" 😀\t\x1c'},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nHi"},
    {"role": "user", "content": ""},
]


def expected(template, messages, flags=0, **variables):
    variables |= {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": not flags}
    return render_jinja_template([messages], chat_template=template, **variables)[0][0]


def assert_same(driver, template, messages=MESSAGES, flags=0):
    """Both give the same text, or both fail. Returns whether they gave a text."""
    try:
        text = expected(template, messages, flags)
    except Exception:
        with pytest.raises(Refused):
            driver.render(template, messages, flags)
        return False
    assert driver.render(template, messages, flags)[0] == text, template
    return True
