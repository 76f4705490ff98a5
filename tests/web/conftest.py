"""Chromium, and a site on loopback with the built page and whatever a test adds."""

import collections
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves the site's `answers`, which are functions of the handler, then its `files`, and then the built page."""

    def translate_path(self, path):
        return str(self.server.files.get(path) or super().translate_path(path))

    def do_GET(self):
        self.server.requests[self.path] += 1
        if self.path not in self.server.answers:
            return super().do_GET()
        self.server.answers[self.path](self)

    def answer(self, body=b"", status=200, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def site_folder():
    if "CI" not in os.environ and not ("NIBBLE_SITE" in os.environ and shutil.which("chromium-headless-shell")):
        pytest.skip("needs chromium-headless-shell, and NIBBLE_SITE set to the browser build")
    return Path(os.environ["NIBBLE_SITE"])


@pytest.fixture
def site(site_folder):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: Handler(*args, directory=site_folder))
    server.answers, server.files, server.requests = {}, {}, collections.Counter()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def browser(site_folder):
    from playwright.sync_api import sync_playwright

    env = {key: value for key, value in os.environ.items() if not key.startswith(("VK_", "LD_PRELOAD"))}
    with sync_playwright() as playwright:
        args = ["--enable-unsafe-webgpu", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"), args=args, env=env)


@pytest.fixture
def page(browser, site):
    """The chat page, with the module as `nibble`. It may throw nothing, and WebGPU may have no complaints."""
    context = browser.new_context(viewport={"width": 900, "height": 560})
    page, complaints = context.new_page(), []
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda line: "While " in line.text and complaints.append(line.text))
    page.goto(site.url + "/?temperature=0")
    page.evaluate("async () => { window.nibble = await import('nibble') }")
    yield page
    context.close()
    assert not complaints


@pytest.fixture
def load(page, site):
    """Serves a model's file or folder, and opens it as the page's `model`."""

    def run(path, **options):
        inside = {file.relative_to(path): file for file in path.rglob("*") if file.is_file()} or {path.name: path}
        files = {f"/{path.name}/{name}": file for name, file in inside.items()}
        site.files |= files
        page.evaluate("window.model?.close()")
        return page.evaluate("async (a) => (window.model = await nibble.Model.load(...a)).info", [list(files), options])

    return run


@pytest.fixture
def in_workers(site, site_folder):
    """Has the module's workers run a script first, to make Chromium behave as another browser does."""

    def prepend(script):
        source = script.encode() + (site_folder / "nibble/worker.js").read_bytes()
        site.answers["/nibble/worker.js"] = lambda to: to.answer(source, headers={"Content-Type": "text/javascript"})

    return prepend


@pytest.fixture(scope="session")
def reciter(tmp_path_factory):
    """A folder whose model follows each token with the next one: a b c <|im_start|> d é NUL <|im_end|>, which ends."""
    import torch
    from formats.tiny_models import Tiny, write_folder
    from safetensors.torch import load_file, save_file
    from tokenizers import Tokenizer, decoders, models

    pieces = ["a", "b", "c", "<|im_start|>", "d", "é", "\0", "<|im_end|>"]
    tiny = Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=32, context=128)
    folder = write_folder(tmp_path_factory.mktemp("web") / "reciter", tiny, "F32")
    weights = {name: torch.zeros_like(values) for name, values in load_file(folder / "model.safetensors").items()}
    weights["model.embed_tokens.weight"] = torch.eye(32)
    weights["model.norm.weight"] = torch.ones(32)
    weights["lm_head.weight"] = torch.eye(32).roll(1, 0)
    save_file(weights, folder / "model.safetensors")

    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))
    (folder / "chat_template.jinja").write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"bos_token_id": None, "eos_token_id": len(pieces) - 1}))
    return folder
