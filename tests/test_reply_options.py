"""--schema and --think, in `run` and `chat`."""

import json

import pytest
from chat.tool_caller import PIECES, REASONING

pytestmark = pytest.mark.of_host

SCHEMA = {"type": "array", "items": {"enum": ["é", 1]}, "minItems": 2, "maxItems": 2}


@pytest.fixture
def schema(tmp_path):
    """As Notepad saves it."""
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA, indent=2), "utf-8-sig", newline="\r\n")
    return tmp_path / "schema.json"


def is_valid(text):
    return json.loads(text) in [[a, b] for a in ("é", 1) for b in ("é", 1)]


def test_reasoning_is_inline_unless_it_is_asked_about(nibble, tool_caller):
    assert nibble("run", tool_caller, "Hi", "--temp", 0).stdout.decode() == "".join(PIECES) + "\n"
    done = nibble("run", tool_caller, "Hi", "--temp", 0, "--think", "on")
    assert done.stdout.decode() == "".join(PIECES[4:]).lstrip() + "\n" and f"{REASONING}\n\n" in done.stderr


def test_a_schema_holds_all_that_is_printed(nibble, tool_caller, schema):
    done = nibble("run", tool_caller, "Hi", "--schema", schema, "--temp", 0)
    assert is_valid(done.stdout) and REASONING in done.stderr
    assert is_valid(nibble("run", tool_caller, "Hi", "--schema", schema, "--raw").stdout)
    done = nibble("chat", tool_caller, "--schema", schema, "--think", "off", stdin=b"One\nTwo\n")
    assert REASONING not in done.stderr
    assert [is_valid(reply + "]") for reply in done.stdout.decode().split("]\n")[:-1]] == [True, True]
    assert "not whole JSON" in nibble("run", tool_caller, "Hi", "--schema", schema, "-n", 1).stderr


def test_the_benchmark_takes_one(nibble, tool_caller, schema):
    schema.write_text('{"type": "array", "minItems": 100}')
    done = nibble("bench", tool_caller, "--schema", schema, "-p", 0, "-n", 8, "-r", 1, "--warm-up", 0, "--json")
    assert json.loads(done.stdout)["results"][0]["tokens_per_second"] > 0


def test_bad_ones(fails, tool_caller, schema):
    fails("missing.json", "run", tool_caller, "Hi", "--schema", schema.with_name("missing.json"))
    schema.write_text('{"contains": {}}')
    fails("cannot be enforced: contains", "chat", tool_caller, "--schema", schema)
    fails("--think needs the chat template", "run", tool_caller, "Hi", "--raw", "--think", "on", status=2)
    fails("'messages' needs", "tokenize", tool_caller, "--chat", stdin=b"{}")
