"""Seeded random templates against transformers. NIBBLE_TEMPLATE_ROUNDS multiplies their number."""

import math
import os
import random
import struct
import sys
import unicodedata

import pytest
from template_generator import Generator
from template_reference import MESSAGES, assert_same, expected
from text_driver import Refused

ROUNDS = int(os.environ.get("NIBBLE_TEMPLATE_ROUNDS", 1))
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def outcome(render):
    try:
        return render()
    except Exception as error:
        return error


def assert_never_wrong(driver, templates):
    """nibble gives the same text, fails where Jinja does, or seldom says that it does not support something."""
    same, declined, wrong = 0, 0, []
    for template in templates:
        theirs = outcome(lambda: expected(template, MESSAGES))  # noqa: B023
        ours = outcome(lambda: driver.render(template, MESSAGES)[0])  # noqa: B023
        assert isinstance(ours, str | Refused), ours
        if ours == theirs:
            same += 1
        elif isinstance(ours, Refused) and isinstance(theirs, Exception):
            continue
        elif isinstance(ours, Refused) and "not supported" in str(ours):
            declined += 1
        else:
            wrong.append(f"{template}\n  ours: {ours!r}\n  theirs: {theirs!r}")
    assert not wrong, "\n".join(sorted(wrong, key=len)[:30])
    assert same > len(templates) / 3 and declined < len(templates) / 25


@pytest.mark.parametrize("sort", "SIFLGDBA")
def test_expressions(driver, sort):
    """Every form is tried, with plain values and with other forms inside it."""
    maker, ending = Generator(sort), "|list" if sort == "G" else ""
    forms = [f"{{{{ [({form}){ending}] }}}}" for form in maker.forms[sort]]
    assert_never_wrong(driver, [maker.template(form, depth) for form in forms for depth in (0, 0, 1, 2) * 2 * ROUNDS])


def test_statements(driver):
    maker = Generator(1)
    assert_never_wrong(driver, [maker.template("$T$T", 3) for _ in range(300 * ROUNDS)])


def test_formats(driver):
    maker = Generator(2)
    forms = [
        form
        for value in ("$I", "$I * 4099", "$F", "$F / 7", "$S") * 40 * ROUNDS
        for form in (f"{maker.brace_format()}.format({value})", f"{maker.percent_format()} % ({value})")
    ]
    assert_never_wrong(driver, [maker.template(f"{{{{ {form} }}}}", 0) for form in forms])


def test_floats_are_read_and_printed_exactly(driver):
    rng = random.Random(3)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000 * ROUNDS)]
    floats += [math.ldexp(1, power) for power in range(-1074, 1024)] + [10.0**power for power in range(-25, 25)]
    template = "{% for x in messages[0].content.split()|map('float') %}{{ x }} {{ x|round(3) }} {% endfor %}"
    assert assert_same(driver, template, [{"role": "user", "content": " ".join(f"{x:.17e}" for x in floats)}])


def test_every_character_that_has_a_case(driver):
    """Characters newer than Unicode 3.2 are left out, since Python's tables and utf8proc's need not be of one age."""
    old = [
        c for c in map(chr, range(1, sys.maxunicode + 1)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")
    ]
    cased = [c for c in old if c.lower() != c or c.upper() != c]
    messages = [{"role": "user", "content": "".join(cased)}]
    for call in ["upper", "lower", "casefold", "swapcase", "islower", "isupper", "istitle", "isalpha", "isalnum"]:
        assert assert_same(driver, f"{{% for c in messages[0].content %}}{{{{ c.{call}() }}}} {{% endfor %}}", messages)
    messages = [{"role": "user", "content": " ".join(c for c in cased if len(c.upper()) == 1 or c.upper()[-1] != "Ι")}]
    assert assert_same(driver, "{{ messages[0].content.title() }}", messages)
    assert assert_same(driver, "{{ messages }}", [{"role": "user", "content": "".join(old)}])
