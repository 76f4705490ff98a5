"""The chat page, as its user meets it."""

import json
import re
from urllib.parse import unquote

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
    expected = nibble("run", model, question, "--temp", 0, "-n", 8, "--no-integer-dot").stdout.decode().strip()
    assert expected and page.text_content(".assistant").startswith(expected)
    assert page.text_content(".user") == question and page.locator("#log img").count() == 0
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


def test_loading_by_a_name_on_the_hub(page, site, model, tool_caller):
    """The site stands in for the hub."""
    names = ["m-Q8_0.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf", "MTP/m-Q4_K_M.gguf", "config.json"]
    parts = [f"big one/m-F16-0000{i}-of-00002.gguf" for i in (1, 2)]
    folder = [file.name for file in tool_caller.iterdir()]
    for repo, files in {"a/b": names + parts, "a/b/revision/v2": names, "a/folder": [*folder, "README.md"]}.items():
        listing = json.dumps({"siblings": [{"rfilename": name, "size": 2_000_000} for name in files]}).encode()
        site.answers[f"/api/models/{repo}?blobs=true"] = lambda to, listing=listing: to.answer(listing)
    site.files["/a/b/resolve/main/m-Q4_K_M.gguf"] = site.files["/a/b/here.gguf"] = model
    site.files |= {f"/a/folder/resolve/main/{name}": tool_caller / name for name in folder}

    def files_of(name):
        find = "async (name) => (await (await import('./hub.js')).findFiles(name, location.origin)).files"
        return [unquote(address.removeprefix(f"{site.url}/a/b/resolve/")) for address in page.evaluate(find, name)]

    for name in ("a/b", "a/b:q4_k_m", "hf.co/a/b:latest", "https://huggingface.co/a/b/", "a/b@main/m-Q4_K_M.gguf"):
        assert files_of(name) == ["main/m-Q4_K_M.gguf"], name
    for name in ("hf://a/b@v2/m-Q8_0.gguf", "a/b:Q8_0@v2", "https://huggingface.co/a/b/blob/v2/m-Q8_0.gguf?x=1"):
        assert files_of(name) == ["v2/m-Q8_0.gguf"], name
    assert files_of("a/b:f16") == [f"main/{part}" for part in parts]
    for address in ("a/b.gguf", "a/b/here.gguf", "https://huggingface.co/a/b/resolve/main/x.gguf?download=true"):
        assert files_of(address) == [address]

    page.goto(f"{site.url}/?hub={site.url}")
    assert "no public model a/c" in load(page, "a/c")
    choices = load(page, "a/b:Q5").splitlines()[1:]
    assert choices == [f"{parts[0]} (4 MB)", *(f"{name} (2 MB)" for name in sorted(names[:3]))]
    assert load(page, "a/b") is None and "Ready: m-Q4_K_M.gguf" in page.inner_text("#status")
    assert load(page, "a/folder") is None and not site.requests["/a/folder/resolve/main/README.md"]
