"""Regular expressions against Python's, choices, and GBNF."""

import itertools
import json
import random
import re

import pytest
from chat.chat_driver import CHOICES, GBNF, REGEX
from text.text_driver import Refused
from text.text_samples import train, write_folder


def random_pattern(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(
            ["a", "b", "é", "😀", ".", "[ab]", "[^a]", r"\d", r"\W", r"\s", "[a-é]", r"\x61", r"\.", "", "^", "$"]
        )
    a, b = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    repeat = rng.choice(["*", "+", "?", "{2}", "{1,3}", "{2,}", "*?"])
    return rng.choice(
        [a + b, a + b, f"({a}|{b})", f"(?:{a}){repeat}", f"({a}){repeat}{b}", f"(?={a}){b}", f"(?!{a}){b}"]
    )


def test_random_patterns(chat):
    plain = ["".join(letters) for length in range(4) for letters in itertools.product("ab1 ", repeat=length)]
    samples = 0
    for seed in range(200):
        pattern = random_pattern(random.Random(seed))
        matching = [text for text in plain if re.fullmatch(pattern, text)]
        try:
            chat.constrain(REGEX, pattern)
        except Refused as refusal:
            assert "allows no reply" in str(refusal) and not matching, pattern
            continue
        assert [text for text in plain if chat.accepts(text)] == matching, pattern
        for text in chat.samples(10, seed=seed, most=12):
            assert re.fullmatch(pattern, text), (pattern, text)
            assert r"\s" in pattern or re.fullmatch(pattern, text, re.ASCII), (pattern, text)  # as in JavaScript
            samples += 1
    assert samples > 1000


@pytest.mark.parametrize("style", ["llama-bpe", "gemma"])
def test_a_reply_is_whole_characters_however_tokens_cut_them(chat, tmp_path, style):
    tokenizer = train(style, size=700)
    chat.use(tokenizer, write_folder(tmp_path / style, tokenizer))
    chat.constrain(REGEX, "[^\ufffd]{3}[\u07ff-\u0801\ud7ff\ue000\uffff\U00010000\U0010ffff]")
    samples = chat.samples(400)
    assert len(samples) == 400 and all(len(text) == 4 and "\ufffd" not in text for text in samples)
    assert len({text[3] for text in samples}) == 8


def test_choices(chat):
    choices = ["yes", "yes, but", "no.*", "", "日本語", "</s>"]
    chat.constrain(CHOICES, choices)
    assert set(chat.samples(300)) == set(choices)
    assert not chat.accepts("</s>")  # which is the control token


SUMS = r"""
# Comments, and rules over several lines.
root ::= sum ("\n" sum){0,2}
sum  ::= term (
    [-+] term
)*
term ::= "0" | [1-9] [0-9]? | "(" sum ")"
"""


def test_gbnf(chat):
    chat.constrain(GBNF, SUMS)
    samples = chat.samples(200)
    assert len(samples) > 150 and all(isinstance(eval(line), int) for text in samples for line in text.split("\n"))
    assert chat.accepts("(1+(20-3))\n4") and not any(map(chat.accepts, ["(1", "01", "1\n2\n3\n4", ""]))


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= a a "b"\na ::= "a"?', "a?a?b"),
        ('root ::= "a" root | ""', "a*"),
        ('root ::= (x | "a")* "b"\nx ::= "a" "a"?', "a*b"),
        ('root ::= ("a"*)+ [^a]{2,} .?', "a*[^a]{2,}.?"),
        ('root ::= "a" root "b" | ""', "|ab|aabb"),
        ('\ufeffroot ::= "\\x61"{2} | "b"{,1}\r\n', "aa|b?"),
    ],
)
def test_gbnf_that_is_ambiguous_or_empty_in_parts(chat, grammar, pattern):
    chat.constrain(GBNF, grammar)
    for text in ("".join(letters) for length in range(6) for letters in itertools.product("ab", repeat=length)):
        assert chat.accepts(text) == bool(re.fullmatch(pattern, text)), text


def test_a_rule_that_loops_by_calling_itself_may_run_long(chat):
    chat.constrain(GBNF, 'root ::= [a-z] root | <s> "!"')
    assert chat.accepts("az" * 20000 + "<s>!")


@pytest.mark.parametrize(
    ("kind", "source", "words"),
    [
        (REGEX, "(a", "not closed"),
        (REGEX, r"\bword", "word boundary"),
        (REGEX, "(?<=a)b", "lookbehind"),
        (REGEX, "(" * 1000, "too deep"),
        (REGEX, "(a{1000}){100000}", "too complex"),
        (CHOICES, json.dumps(["a", 1]), "array of one or more strings"),
        (GBNF, 'start ::= "a"', "no rule named root"),
        (GBNF, 'root ::= root "a" | "b"', "left recursion, in the rule root"),
        (GBNF, 'root ::= "a"\nx ::= [z-a]', "out of order, on line 2"),
        (GBNF, 'root ::= "a"{4000000000}', "too complex"),
        (9, "", "no kind"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(chat, kind, source, words):
    with pytest.raises(Refused, match=words):
        chat.constrain(kind, source)
