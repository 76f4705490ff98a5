"""The template interpreter against jinja2, set up by transformers."""

import random

import pytest
from jinja2 import TemplateError
from template_samples import EXPRESSIONS, STATEMENTS, TEMPLATES
from text_driver import BAD_ARGUMENT, BAD_FILE, NO_REPLY, UNSUPPORTED, Refused
from text_samples import conversations
from transformers.utils.chat_template_utils import _compile_jinja_template as compile_template

pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")

MESSAGES = [
    {"role": "system", "content": "  Be brief.\n"},
    {"role": "user", "content": 'Héllo, "wörld" 😀\t\x1c'},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nHi"},
    {"role": "user", "content": ""},
]


def expected(template, messages, flags=0):
    variables = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "documents": None}
    return compile_template(template).render(messages=messages, add_generation_prompt=not flags, **variables)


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


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates(driver, name):
    samples = conversations(name, 200, ["<think>", "</think>", "/brief", "<result>", "</result>"])
    rendered = sum(assert_same(driver, TEMPLATES[name], chat, i % 2 * NO_REPLY) for i, chat in enumerate(samples))
    assert rendered > 100


def test_expressions(driver):
    for expression in EXPRESSIONS:
        assert assert_same(driver, "{{ " + expression + "|tojson }}"), expression


def test_statements(driver):
    for template in STATEMENTS:
        assert assert_same(driver, template), template


def test_date(driver):
    template = "{{ strftime_now('%d %b %Y, %B %A %a %y-%m %H:%M') }}"
    before, ours, after = expected(template, []), driver.render(template, [])[0], expected(template, [])
    assert ours in (before, after)


def test_white_space_control(driver):
    rng = random.Random(6)

    def tag(opening, inside, closing):
        return opening + rng.choice(["", "", "-", "+"]) + inside + rng.choice(["", "", "-", "+"]) + closing

    def gap():
        return "".join(rng.choices([" ", " ", "\n", "\n", "\t", "a", "\r\n", "\xa0"], k=rng.randrange(4)))

    rendered = 0
    for _ in range(600):
        parts = [
            tag("{%", " if 1 ", "%}"),
            tag("{{", " 'x' ", "}}"),
            tag("{#", " c ", "#}"),
            tag("{%", " endif ", "%}"),
        ]
        rendered += assert_same(driver, "".join(gap() + part for part in parts) + gap())
    assert rendered > 300


def test_marks_follow_the_message(driver):
    message = [{"role": "user", "content": ' aé"b '}]
    for expression, marked in [
        ("'<' + m + '>'", ' aé"b '),
        ("('<' ~ m ~ '>')[2:-2]", 'aé"b'),
        ("(m ~ 'x')|trim|upper", 'AÉ"B '),
        ("(m + 'x').split('é')|reverse|join('x')", '"b  a'),
        ("m.replace('a', 'x')", ' é"b '),
        ("'xyx'.replace('y', m.strip())", 'aé"b'),
        ("messages|tojson(true)", ' a\\u00e9\\"b '),
        ("(m|list)[2] * 2 + m[::-1]", 'éé b"éa '),
        ("{m: 1}|first", ' aé"b '),
        ("strftime_now(m)", ' aé"b '),
        ("messages[0].role", ""),
    ]:
        template = "{% set m = messages[0].content %}{% set t %}{{ " + expression + " }}{% endset %}[{{ t }}]"
        assert driver.render(template, message) == (expected(template, message), marked)


def nested(times, start, step):
    return f"{{% set n = namespace(v={start}) %}}{{% for i in range({times}) %}}{{% set n.v = {step} %}}{{% endfor %}}"


REFUSED = [
    ("a\n{% include 'x' %}", 'line 2: the tag "include"'),
    ("{% break %}", 'the tag "break"'),
    ("{{ 1|wordwrap }}", 'the filter "wordwrap"'),
    ("{{ 1 // 0 }}", "divides by zero"),
    ("{{ range(3) }}", "printing a range is not supported"),
    ("\n\n{{ 'a' + x }}", 'line 3: "x" is undefined'),
    ("{{ x.y }}", '"x" is undefined'),
    ("{{ 'a' + 1 }}", "expected a string, found an integer"),
    ("{% if 1 %}", "expected endif, found the end"),
    ("{% if 1 %}{% endfor %}", "expected endif, found endfor"),
    ("{% endif %}", "found endif"),
    ("{{ 1 2 }}", "expected }}, found 2"),
    ("{{ 1", "not closed"),
    ("{{ 'a }}", "not closed"),
    ("{# a", "not closed"),
    ("{{ '\\ud800' }}", "no character"),
    ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "deep"),
    ("{{ " + "-" * 5000 + "1 }}", "deep"),
    ("{{ 1" + " + 1" * 5000 + " }}", "deep"),
    ("{% if 1 %}" * 5000, "deep"),
    ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
    (nested(5000, "[]", "[n.v]") + "{{ n.v|tojson }}", "deep"),
    (nested(5000, "[]", "[n.v]") + "{{ n.v == n.v }}", "deep"),
    (nested(90, "[]", "[n.v, n.v]") + "{{ n.v == n.v }}", "too many steps"),
    (nested(90, "'a'", "n.v + n.v"), "a text of more than"),
    (nested(90, "[1]", "n.v + n.v"), "too much memory"),
    (nested(90, "2", "n.v * n.v"), "more than 64 bits"),
    ("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "too many steps"),
    ("{% for a in range(99999) %}" + "x" * 100 + "{% endfor %}", "a text of more than"),
    ("{{ ('a' * 200000 + 'b') in 'a' * 900000 }}", "too many steps"),
    ("{{ '' * 999999999999 }}", "too many steps"),
    ("{{ range(999999999999) }}", "more than 100000 items"),
    ("x" * (2 << 20), "the limit is"),
]


def test_refusals(driver):
    for template, words in REFUSED:
        with pytest.raises(Refused) as refusal:
            driver.render(template, MESSAGES)
        assert words in str(refusal.value) and refusal.value.status == UNSUPPORTED, template[:100]
    with pytest.raises(Refused, match="refuses this conversation: Take turns") as refusal:
        driver.render("{{ raise_exception('Take ' + 'turns') }}", MESSAGES)
    assert refusal.value.status == BAD_ARGUMENT
    with pytest.raises(Refused, match="not valid UTF-8") as refusal:
        driver.render(b"a\xe4\xbd", MESSAGES)
    assert refusal.value.status == BAD_FILE


def test_long_conversations_fit_the_budgets(driver):
    many = [{"role": role, "content": "Some words."} for _ in range(2000) for role in ("user", "assistant")]
    for template in TEMPLATES.values():
        assert assert_same(driver, template, many)
        assert assert_same(driver, template, [{"role": "user", "content": "word " * 400_000}])


def test_damaged_templates(driver):
    """Whatever still renders equals Jinja's text, where Jinja renders it too."""
    rng = random.Random(7)
    sources = [*TEMPLATES.values(), *STATEMENTS[:-2], *("{{ " + line + "|tojson }}" for line in EXPRESSIONS)]
    compared = 0
    for _ in range(3000):
        source, other = rng.choice(sources), rng.choice(sources)
        at, start = rng.randrange(len(source)), rng.randrange(len(other))
        template = source[:at] + other[start : start + rng.randrange(4)] + source[at + rng.randrange(4) :]
        try:
            ours = driver.render(template, MESSAGES)[0]
            theirs = expected(template, MESSAGES)
        except (Refused, TemplateError, TypeError):
            continue
        assert ours == theirs, template
        compared += 1
    assert compared > 500
