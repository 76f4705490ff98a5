"""How a reply ends, and how soon its tokens arrive."""

import pytest

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

REPLY = """async ([prompt, options]) => {
    try {
        const pieces = await Array.fromAsync(model.generate(prompt, {temperature: 0, ...options}));
        return [pieces.map(({text}) => text).join(""), pieces.at(-1).ending];
    } catch (error) {
        return [error.code, error.message];
    }
}"""


def test_stop_strings(page, load, reciter):
    def reply(prompt="a", **options):
        return page.evaluate(REPLY, [prompt, options])

    load(reciter, baseline=True)
    assert reply(stop="<|im_start|>") == ["bc", "stop"]
    assert reply([{"role": "user", "content": "a"}], stop=["x", "c<|im_start|>d"]) == ["b", "stop"]
    assert reply(stop="cd") == ["b", "stop"]
    assert reply(stop=["é\0"]) == ["bcd", "stop"]
    assert reply(stop="c", maxTokens=2) == ["b", "stop"]
    # What was held back comes at the end. Neither a prompt, nor a part of a spelling, nor an earlier call's stop counts.
    assert reply(stop="cx", maxTokens=2) == ["bc", "limit"]
    assert reply("éa", stop=["é", "ab"], maxTokens=4) == ["bcd", "limit"]
    assert reply(stop="im_start") == reply(stop=[]) == reply() == ["bcdé\0", "stop"]

    for stop, words in [("", "0 bytes"), (["a"] * 65, "more than 64"), ([1], "array of strings")]:
        code, message = reply(stop=stop)
        assert code == "bad-argument" and words in message


def test_a_reply_with_a_nul_can_be_sent_back(page, load, reciter):
    load(reciter, baseline=True)
    assert page.evaluate("model.tokenize([{role: 'assistant', content: 'a\\0b'}]).then(Array.from)") == [0, 6, 1]
