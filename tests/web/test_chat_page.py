"""The chat page, as its user meets it."""

import re

import pytest

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]


def settle(page):
    page.wait_for_selector("#stop", state="hidden")
    return page.inner_text("#error") if page.is_visible("#error") else None


def load(page, address):
    page.fill("#address", address)
    page.click("#load")
    return settle(page)


def say(page, text):
    page.fill("#message", text)
    page.press("#message", "Enter")


def test_it_streams_what_the_command_does(page, site, nibble, model):
    site.files["/tiny.gguf"] = model
    page.evaluate("""() => {
        window.states = new Set();
        const status = document.getElementById("status");
        new MutationObserver(() => states.add(status.textContent.split(":")[0])).observe(status, {childList: true});
        window.longTasks = [];
        new PerformanceObserver((list) => longTasks.push(...list.getEntries())).observe({type: "longtask"});
    }""")
    assert load(page, "tiny.gguf") is None
    assert {"Downloading", "Sending to the GPU", "Ready"} <= set(page.evaluate("[...states]"))
    question = "<img src=x onerror=alert(1)>"
    say(page, question)
    assert settle(page) is None
    expected = nibble("run", model, question, "--temp", 0, "-n", 8, "--no-integer-dot").stdout.decode().rstrip("\n")
    assert expected and page.text_content(".assistant").startswith(expected)
    assert page.text_content(".user") == question and page.locator("#log p *").count() == 0
    assert re.match(r"\d+ tokens, [\d.]+ a second. The context is full", page.text_content(".speed"))
    # The page's thread has none of the work, which takes a software driver many seconds.
    assert page.evaluate("longTasks.every((task) => task.duration < 1000)")

    say(page, "More")
    assert "start a new conversation" in settle(page) and page.input_value("#message") == "More"

    page.reload()
    assert load(page, "tiny.gguf") is None and site.requests["/tiny.gguf"] == 1
    page.click("#forget")
    assert settle(page) is None and load(page, "tiny.gguf") is None and site.requests["/tiny.gguf"] == 2


def test_a_lost_device(page, model):
    page.set_input_files("#files", model)
    assert settle(page) is None
    page.workers[0].evaluate("""() => {
        GPUDevice.prototype.createComputePipelineAsync = async function () {
            this.destroy();
            await this.lost;
        };
    }""")
    say(page, "Hi")
    assert re.search("GPU was lost.* Load the model again", settle(page))
    page.set_input_files("#files", model)
    assert settle(page) is None and page.is_enabled("#send")


def test_failed_downloads_and_bad_files(page, site, model, tmp_path):
    assert "answered 404. Check the address" in load(page, "missing.gguf")
    site.answers["/broken.gguf"] = lambda to: to.answer(b"GGUF" + bytes(1000), headers={"Content-Length": 100000})
    assert re.search("connection broke.* Try again", load(page, "broken.gguf"))
    assert "connection broke" in load(page, "broken.gguf")
    assert "is no address" in load(page, "http://[")
    assert re.search("index.html is a web page.* Use a whole GGUF", load(page, "index.html"))
    # A bad download is not kept.
    site.files["/model.gguf"] = tmp_path / "cut.gguf"
    site.files["/model.gguf"].write_bytes(model.read_bytes()[:-100])
    assert re.search("cut.* Use a whole GGUF", load(page, "model.gguf"))
    site.files["/model.gguf"] = model
    assert load(page, "model.gguf") is None


def test_no_webgpu(page):
    page.evaluate("delete Navigator.prototype.gpu")
    assert "no WebGPU. Use a current" in load(page, "model.gguf")
