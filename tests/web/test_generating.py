"""How a reply ends, and how soon its tokens arrive."""

import shutil

import pytest
from chat.tool_caller import ARGUMENTS, REASONING, TEXT, WEATHER, expected_ids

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
    # What was held back comes at the end. A prompt, a part of a spelling and an earlier call's stop do not count.
    assert reply(stop="cx", maxTokens=2) == ["bc", "limit"]
    assert reply("éa", stop=["é", "ab"], maxTokens=4) == ["bcd", "limit"]
    assert reply(stop="im_start") == reply(stop=[]) == reply() == ["bcdé\0", "stop"]

    for stop, words in [("", "0 bytes"), (["a"] * 65, "more than 64"), ([1], "array of strings")]:
        code, message = reply(stop=stop)
        assert code == "bad-argument" and words in message


def test_drafts_and_determinism_leave_the_reply_alone(page, load, reciter):
    load(reciter, baseline=True, draft="auto", deterministic=True)
    assert page.evaluate(REPLY, ["a", {"prediction": "bcxé"}]) == ["bcdé\0", "stop"]
    assert page.evaluate(REPLY, ["a", {"prediction": 1}])[0] == "bad-argument"


def test_a_reply_with_a_nul_can_be_sent_back(page, load, reciter):
    load(reciter, baseline=True)
    assert page.evaluate("model.tokenize([{role: 'assistant', content: 'a\\0b'}]).then(Array.from)") == [0, 6, 1]


# Firefox hands over finished mappings only at a submission, or when its timer fires. Here the timer is far slower, so
# that the test can count instead of measuring.
FIREFOX = """
const finished = new Set(), held = new WeakSet();
self.counts = {submissions: 0, bySubmission: 0, byTimer: 0};
const {mapAsync} = GPUBuffer.prototype, {submit} = GPUQueue.prototype;
const mapState = Object.getOwnPropertyDescriptor(GPUBuffer.prototype, "mapState").get;
Object.defineProperty(GPUBuffer.prototype, "mapState", {
    get() { return held.has(this) ? "pending" : mapState.call(this); },
});
GPUBuffer.prototype.mapAsync = async function (...range) {
    held.add(this);
    await mapAsync.apply(this, range);
    const cause = await new Promise((resolve) => {
        finished.add(resolve);
        setTimeout(resolve, 1000, "byTimer");
    });
    held.delete(this);
    counts[cause] += self.isCounting ? 1 : 0;
};
GPUQueue.prototype.submit = function (buffers) {
    counts.submissions++;
    submit.call(this, buffers);
    for (const resolve of finished) resolve("bySubmission");
    finished.clear();
};
"""


def test_tokens_do_not_wait_for_the_timer_of_firefox(page, load, in_workers, reciter):
    in_workers(FIREFOX)
    load(reciter, baseline=True)
    worker = page.workers[0]
    worker.evaluate("self.isCounting = true")
    # A reply that ends by its limit leaves no step running that nobody waits for.
    assert page.evaluate(REPLY, ["a", {"maxTokens": 5}]) == ["bcdé", "limit"]
    counts = worker.evaluate("counts")
    assert counts["byTimer"] == 0 and counts["bySubmission"] >= 5
    # A model that is idle submits nothing.
    assert worker.evaluate("new Promise((resolve) => setTimeout(() => resolve(counts), 100))") == counts


def test_constraints_and_biases(page, load, reciter):
    def reply(prompt="a", **options):
        return page.evaluate(REPLY, [prompt, options])

    load(reciter, baseline=True)
    assert reply(regex="b[^c]") == ["ba", "stop"]
    assert reply([{"role": "user", "content": "a"}], choices=["bcd", "ab"]) == ["bcd", "stop"]
    assert reply(grammar='root ::= "d" "é"') == ["dé", "stop"]
    assert reply(logitBias={"4": 100}, maxTokens=2) == ["dd", "limit"]
    for options, words in [({"schema": {"contains": {}}}, "contains"), ({"regex": "a", "json": True}, "only one")]:
        assert words in reply(**options)[1]
    assert "no option tools" in reply(tools=[])[1]


def test_a_call_and_its_result(page, load, tool_caller):
    load(tool_caller, baseline=True)
    script = """async (tools) => {
        const messages = [{role: "user", content: "Warm?"}];
        const pieces = await Array.fromAsync(model.generate(messages, {tools, temperature: 0}));
        const [content, reasoning] = ["text", "reasoning"].map((key) => pieces.map((piece) => piece[key]).join(""));
        const calls = pieces.flatMap((piece) => piece.calls ?? []);
        messages.push({role: "assistant", content, reasoning, calls});
        messages.push({role: "tool", content: "21", callId: calls[0].id});
        return [content, reasoning, calls, Array.from(await model.tokenize(messages, {tools}))];
    }"""
    text, reasoning, [call], ids = page.evaluate(script, [WEATHER["function"]])
    assert (text, reasoning, call["name"], call["arguments"]) == (TEXT, REASONING, "weather", ARGUMENTS)
    assert ids == expected_ids(tool_caller, call["id"])


def test_files_in_subfolders_keep_their_paths(page, load, reciter, tmp_path):
    folder = shutil.copytree(reciter, tmp_path / "2_models")
    for name, text in {"additional_chat_templates/tool_use.jinja": "d", "9_Unused/config.json": "{}"}.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    load(folder, baseline=True)
    tokenize = "async (options) => [...await model.tokenize([{role: 'user', content: 'a'}], options)]"
    assert page.evaluate(tokenize, {}) == [0] and page.evaluate(tokenize, {"tools": [WEATHER]}) == [4]
