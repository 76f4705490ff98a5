"""What a conversation keeps of a message that the model finishes."""

import pytest
from chat.tool_caller import PIECES

AFTER_REASONING = "".join(PIECES[4:]).lstrip()


@pytest.mark.parametrize(("begun", "reasoning"), [("<think>\nHm,", "\nHm, well."), ("\n\nLet me", "")])
def test_a_continued_message_is_kept_whole(program, tool_caller, begun, reasoning):
    thought, content = program("tests/continuing", tool_caller, begun).stdout.decode().split("|")
    assert (thought, content.lstrip()) == (reasoning, AFTER_REASONING)
