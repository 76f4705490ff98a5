"""Chromium, and a site on loopback with the built page and whatever a test adds."""

import collections
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest


class Handler(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        self.server.requests[path] += 1
        return str(self.server.files.get(path) or super().translate_path(path))

    def do_GET(self):
        if self.path != "/broken.gguf":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "100000")
        self.end_headers()
        self.wfile.write(b"GGUF" + bytes(1000))

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def site_folder():
    if "CI" not in os.environ and not ("NIBBLE_SITE" in os.environ and shutil.which("chromium")):
        pytest.skip("needs Chromium, and NIBBLE_SITE set to the browser build")
    return Path(os.environ["NIBBLE_SITE"])


@pytest.fixture
def site(site_folder):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: Handler(*args, directory=site_folder))
    server.files, server.requests = {}, collections.Counter()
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
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=args, env=env)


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
