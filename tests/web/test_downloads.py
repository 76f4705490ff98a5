"""Downloads: what is kept, what is not, and windows that can keep nothing."""

import hashlib
import json
import random
import re

import pytest

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

FOLDER = "/owner/model/resolve/main/"
HUB = {"X-Repo-Commit": "0" * 40}
OPEN = """async ([addresses, options]) => {
    window.model?.close();
    try {
        window.model = await nibble.Model.load(addresses, {baseline: true, ...options});
        return (await model.tokenize([{role: "user", content: "abc"}])).join();
    } catch (error) {
        return `${error.code}: ${error.message}`;
    }
}"""
OPENED = "0,1,2"

# Stores a file as release 0.1.0 did.
STORE = """async ([name, hex]) => {
    const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("nibble-models", {create: true});
    const file = await (await folder.getFileHandle(name, {create: true})).createWritable();
    await file.write(Uint8Array.fromHex(hex));
    await file.close();
}"""


class Served:
    """A model's folder on the site, at a hub's addresses."""

    def __init__(self, page, site, folder):
        self.page, self.site = page, site
        self.bytes = {path.name: path.read_bytes() for path in folder.iterdir()}
        site.files |= {FOLDER + name: folder / name for name in self.bytes}

    def open(self, **options):
        return self.page.evaluate(OPEN, [[FOLDER + name for name in self.bytes], options])

    def answer(self, name, *args, **how):
        self.site.answers[FOLDER + name] = lambda to: to.answer(*args, **how)

    def mend(self, name):
        del self.site.answers[FOLDER + name]

    def store(self, name, data):
        stored_name = hashlib.sha256((self.site.url + FOLDER + name).encode()).hexdigest()
        self.page.evaluate(STORE, [stored_name, data.hex()])

    def requests(self):
        return {name: self.site.requests[FOLDER + name] for name in self.bytes}


@pytest.fixture
def served(page, site, reciter):
    return Served(page, site, reciter)


def damaged(data):
    """It has the same size, and still opens."""
    return data[:-4] + bytes(byte ^ 1 for byte in data[-4:])


def test_sha256_of_a_stream(page):
    rng = random.Random(0)
    streams = [[bytes(size)] for size in (0, 55, 56, 63, 64, 119, 120)]
    streams += [[rng.randbytes(rng.choice([0, 1, 63, 64, 65, 1000])) for _ in range(6)] for _ in range(100)]
    script = """async (streams) => {
        const {Sha256} = await import("/nibble/sha256.js");
        return streams.map((pieces) => {
            const hash = new Sha256();
            for (const piece of pieces) hash.update(Uint8Array.fromHex(`00${piece}`).subarray(1));
            return hash.finish();
        });
    }"""
    found = page.evaluate(script, [[piece.hex() for piece in pieces] for pieces in streams])
    assert found == [hashlib.sha256(b"".join(pieces)).hexdigest() for pieces in streams]


@pytest.mark.parametrize("place", ["header", "pointer", "git"])
def test_a_download_without_the_hubs_hash_is_not_kept(served, site, place):
    name = "model.safetensors"
    good = served.bytes[name]
    sha256 = hashlib.sha256(good).hexdigest()

    def serve(body):
        if place == "header":
            served.answer(name, body, headers=HUB | {"X-Linked-Etag": f'"{sha256}"', "ETag": f'"{"1" * 64}"'})
        elif place == "git":
            git_id = hashlib.sha1(b"blob %d\0" % len(good) + good).hexdigest()
            served.answer(name, body, headers=HUB | {"ETag": f'W/"{git_id}"'})
        else:
            pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {len(good)}\n"
            served.answer(name, status=302, headers=HUB | {"Location": "/storage"})
            site.answers["/storage"] = lambda to: to.answer(body, headers={"ETag": f'"{"1" * 64}"'})
            site.answers["/owner/model/raw/main/" + name] = lambda to: to.answer(pointer.encode())

    serve(damaged(good))
    assert re.match(f"download-failed: .*{name}: it arrived damaged", served.open())
    serve(good)
    assert served.open() == OPENED and served.requests()[name] == 2
    # Nor does it replace a good one.
    serve(damaged(good))
    assert "it arrived damaged" in served.open(reload=True)
    assert served.open() == OPENED and served.requests()[name] == 3


def test_another_servers_tags_are_not_taken_for_hashes(served, site):
    served.answer("config.json", served.bytes["config.json"], headers={"ETag": f'"{"1" * 40}"'})
    served.answer("model.safetensors", status=302, headers={"Location": "/storage"})
    site.answers["/storage"] = lambda to: to.answer(served.bytes["model.safetensors"], headers={"ETag": "1" * 64})
    assert served.open() == OPENED


def test_a_stray_answer_is_not_remembered(served):
    """Any text would pass for a chat template, so the engine could not refuse these."""
    name, for_a_day = "chat_template.jinja", {"Cache-Control": "max-age=86400"}
    strays = [
        (404, b"Not found", {}, "download-failed: .* answered 404"),
        (200, b"\n<h1>Not found</h1>", {"Content-Type": "text/html; charset=utf-8"}, "bad-file: .* is a web page"),
        (206, b"a", {"Content-Range": "bytes 0-0/62"}, "download-failed: .* answered 206"),
        (200, b"a", {"Content-Length": 62}, "download-failed: .* connection broke"),
    ]
    for status, body, headers, complaint in strays:
        served.answer(name, body, status, headers | for_a_day)
        assert re.match(complaint, served.open())
    served.mend(name)
    assert served.open() == OPENED


def test_a_bad_file_that_the_error_does_not_name_is_not_kept(served):
    config = json.loads(served.bytes["config.json"])
    served.answer("config.json", json.dumps(config | {"intermediate_size": 64}).encode())
    assert served.open().startswith("bad-file")
    served.mend("config.json")
    assert served.open() == OPENED


def test_what_the_first_release_stored_opens_and_a_cut_file_is_fetched_again(served):
    for name, data in served.bytes.items():
        served.store(name, data)
    assert served.open() == OPENED and not any(served.requests().values())

    cut = ["model.safetensors", "tokenizer.json"]
    for name in cut:
        served.store(name, served.bytes[name][:-10])
    assert served.open() == OPENED and served.requests() == {name: name in cut for name in served.bytes}

    # If the server's copy is cut too, that is an error, after one more try.
    served.store(cut[0], b"cut")
    served.answer(cut[0], served.bytes[cut[0]][:-10], headers={"Content-Length": None})
    assert re.match("bad-file: .*cut short", served.open()) and served.requests()[cut[0]] == 2


PRIVATE_WINDOW = """
StorageManager.prototype.getDirectory = async () => { throw new DOMException("Security error", "SecurityError"); };
"""


def test_a_private_window_with_no_storage(served, page, in_workers):
    warnings = []
    page.on("console", lambda line: warnings.append(line.text))
    page.evaluate(f"() => {{ {PRIVATE_WINDOW} }}")
    in_workers(PRIVATE_WINDOW)
    assert served.open() == OPENED and set(served.requests().values()) == {1}
    assert any("will not be kept" in line for line in warnings)
    page.evaluate("nibble.forgetDownloads().then(() => nibble.forgetDownloads('any.gguf'))")

    good = served.bytes["model.safetensors"]
    served.answer("model.safetensors", damaged(good), headers=HUB | {"ETag": hashlib.sha256(good).hexdigest()})
    assert "it arrived damaged" in served.open()


def test_a_window_with_too_little_storage(served, page, site):
    quota = {"origin": site.url, "quotaSize": len(served.bytes["model.safetensors"]) // 2}
    session = page.context.new_cdp_session(page)
    session.send("Storage.overrideQuotaForOrigin", quota)
    assert served.open() == OPENED and served.requests()["model.safetensors"] == 2
