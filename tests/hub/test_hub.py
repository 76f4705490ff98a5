"""Downloads, against a mock hub, huggingface_hub's idea of the cache, and one real model."""

import json
import os
import pty
import re
import resource
import signal
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from hub.client import CONTENT, MODEL, SETTINGS, TOKEN, WEIGHTS, Client, contents, cut_after, status
from hub.mock_hub import REPO, etag_of
from huggingface_hub import hf_hub_download, scan_cache_dir


def test_only_what_is_needed_is_fetched_and_only_once(client, hub):
    assert contents(client.resolve(REPO, "--no-weights")) == SETTINGS
    folder = client.resolve()
    assert folder == client.cache / "models--owner--model" / "snapshots" / hub.commit
    assert contents(folder) == MODEL
    assert client.log == "Downloading model.safetensors (1.2 MB)\n"
    assert sorted(hub.downloads()) == sorted(MODEL)
    hub.requests.clear()
    assert (client.resolve(), client.log, hub.requests) == (folder, "", [])


def test_tool_templates_and_the_modules_of_sentence_transformers(client, hub):
    modules = json.dumps([{"path": path} for path in ("", "1_Pooling", "2_Dense", "3_Normalize")]).encode()
    names = "config_sentence_transformers.json sentence_bert_config.json 1_Pooling/config.json 2_Dense/config.json"
    settings = {name: name.encode() for name in [*names.split(), "additional_chat_templates/tool_use.jinja"]}
    settings |= SETTINGS | {"modules.json": modules}
    wanted = settings | MODEL | {"2_Dense/model.safetensors": b"dense"}
    hub.files = wanted | dict.fromkeys(["onnx/config.json", "openvino/model.bin", "2_Dense/pytorch_model.bin"], b"no")
    assert contents(client.resolve(REPO, "--no-weights")) == settings
    assert contents(client.resolve()) == wanted
    hub.requests.clear()
    assert contents(client.resolve()) == wanted and hub.requests == []
    hub.files["modules.json"] = b'[{"path": "../x"}]'
    client.fail("not a folder's name", env={"HF_HUB_CACHE": "other"})


def test_progress_on_a_terminal(client):
    screen, terminal = pty.openpty()
    process = client.start(stderr=terminal)
    process.communicate(timeout=60)
    os.close(terminal)
    shown = b""
    while b"100%  1.2 of 1.2 MB" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert shown.count(b"MB/s\x1b[K") >= 1 and re.search(rb"MB/s, \d+ s left", shown)


def test_huggingface_hub_reads_our_cache(client, hub):
    hub.files["sub/a b+.gguf"] = b"GGUF"
    ours = {WEIGHTS: client.resolve() / WEIGHTS, "sub/a b+.gguf": client.resolve(REPO + ":sub/a b+.gguf")}
    for name, path in ours.items():
        assert Path(hf_hub_download(REPO, name, cache_dir=client.cache, local_files_only=True)) == path
        assert path.read_bytes() == hub.files[name]
        assert not path.readlink().is_absolute()
    scan = scan_cache_dir(client.cache)
    assert scan.warnings == []
    assert [(repo.repo_id, repo.nb_files, set(repo.refs)) for repo in scan.repos] == [(REPO, 5, {"main"})]


def test_we_read_the_cache_of_huggingface_hub(client, hub, no_server):
    paths = [hf_hub_download(REPO, name, cache_dir=client.cache, endpoint=hub.url, token=False) for name in MODEL]
    hub.requests.clear()
    folder = Path(paths[0]).parent
    assert client.resolve(env={"HF_HUB_OFFLINE": 1}) == folder
    assert hub.requests == []
    assert client.resolve(env=no_server) == folder
    assert "Using the cached copy" in client.log
    assert client.resolve() == folder
    assert hub.downloads() == []


def test_a_new_commit_reuses_blobs_and_an_old_one_stays_usable(client, hub, no_server):
    hub.files |= {"old.gguf": b"old"}
    old = client.resolve(REPO + ":old.gguf")
    client.resolve()
    (client.cache / "models--owner--model" / "refs" / "main").unlink()
    hub.commit, hub.files["config.json"] = "b" * 40, b"new"
    hub.requests.clear()
    assert contents(client.resolve()) == MODEL | {"config.json": b"new"}
    assert hub.downloads() == ["config.json"]
    assert client.resolve(REPO + ":old.gguf", env=no_server) == old


def test_a_lost_blob_is_fetched_again(client):
    (client.resolve() / WEIGHTS).resolve().unlink()
    assert contents(client.resolve()) == MODEL


@pytest.mark.parametrize(
    ("env", "root"),
    [
        ({"HF_HUB_CACHE": "~/c", "HF_HOME": "h"}, "home/c"),
        ({"HF_HOME": "h", "XDG_CACHE_HOME": "x"}, "h/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "x"}, "x/huggingface/hub"),
        ({"HF_HOME": None}, "home/.cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(client, env, root):
    assert client.resolve(env={"HOME": "home"} | env).parents[2] == Path(root)


def test_shards(client, hub):
    shards = {"one.safetensors": b"1", "two.safetensors": b""}
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "one.safetensors"}})
    wanted = SETTINGS | shards | {"model.safetensors.index.json": index.encode()}
    hub.files = wanted | {"consolidated.safetensors": b"unused"}
    del hub.files["two.safetensors"]
    client.fail("lacks its shard two.safetensors")
    client.fail("HF_HUB_OFFLINE", env={"HF_HUB_OFFLINE": "true"})
    hub.files |= shards
    assert contents(client.resolve()) == wanted


@pytest.mark.parametrize("name", ["../x.safetensors", "a/x.safetensors", "x.sh", "\x1b.safetensors", 7])
def test_a_shards_name_is_checked(client, hub, name):
    hub.files = SETTINGS | {"model.safetensors.index.json": json.dumps({"weight_map": {"a": name}}).encode()}
    client.fail("not a shard's name")
    assert hub.requests[-1].file == "model.safetensors.index.json"


@pytest.mark.parametrize(
    "headers",
    [{"ETag": '"../x"'}, {"ETag": "a" * 129}, {"ETag": None}, {"X-Repo-Commit": "../x"}, {"X-Linked-Size": "-1"}],
)
def test_a_commit_tag_and_size_are_checked(client, hub, headers):
    hub.headers = headers
    client.fail("no valid commit, tag and size")
    assert list(client.folder.iterdir()) == []


def test_every_part_of_a_split_gguf_file_is_fetched(client, hub):
    names = [f"m-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
    hub.files = {name: name.encode() for name in names[:2]}
    client.fail(f"lacks the part {names[2]}", f"{REPO}:{names[0]}")
    hub.files, hub.commit = {name: name.encode() for name in names}, "d" * 40
    first = client.resolve(f"{REPO}:{names[0]}")
    assert {file.name: file.read_text() for file in first.parent.iterdir()} == {name: name for name in names}
    assert client.resolve() == first
    client.fail("name the first", f"{REPO}:{names[1]}")


def test_models_of_gguf_files(client, hub, no_server):
    hub.files, hub.listed_commit = {"README.md": b"", "../x.gguf": b""}, "c" * 40
    client.fail("no GGUF file, and no config.json with safetensors weights")
    hub.files["q4.gguf"] = CONTENT
    path = client.resolve()
    assert (path.name, path.parent.name, path.read_bytes()) == ("q4.gguf", hub.commit, CONTENT)
    assert client.resolve(env=no_server) == path
    hub.files["q8.gguf"] = b"8"
    assert client.resolve(REPO + ":q8.gguf", "--no-weights").read_bytes() == b"8"


def test_local_paths_never_reach_the_hub(client, hub):
    (client.folder / "owner" / "model").mkdir(parents=True)
    assert client.resolve() == Path(REPO)
    for typo in (
        "owner/modle",
        "model",
        "a/m.gguf",
        "./a",
        "../a",
        "a/b/c",
        "owner/sub/m.gguf",
        "a/",
        "~/a",
        "a/b?c",
        "a" * 300 + "/b",
    ):
        client.fail(f"{typo} does not exist", typo)
    client.fail("does not exist", str(client.folder / "missing"))
    client.fail("name is empty", "")
    for file in ("", "Q4?", "../x.gguf", "a//x.gguf", "x" * 300 + ".gguf"):
        client.fail("what follows the colon", f"a/b:{file}")
    assert hub.requests == []


def test_refusals(client, hub, no_server):
    client.fail("has no such model (HTTP 404)", "owner/other")
    client.fail(f"{REPO} is no local path, and cannot be fetched: the connection to http://127.0.0.1", env=no_server)
    client.fail("HF_ENDPOINT is not", env={"HF_ENDPOINT": "not an address"})
    client.fail("nowhere to keep downloads", env={"HF_HOME": None})
    hub.faults["HEAD", "config.json"] = [status(403), *[status(503)] * 3]
    client.fail(f"accept its terms at {hub.url}/{REPO}")
    client.fail("HTTP 503")
    assert list(client.folder.iterdir()) == []
    (client.folder / "hf").touch()
    client.fail("cannot write")


def test_the_token_goes_to_the_hub_alone(client, hub, serve):
    hub.token, hub.storage = TOKEN, serve()
    hub.storage.headers = {"ETag": "of-the-storage", "X-Repo-Commit": None}
    client.fail("(HTTP 401); if it is private or gated, set HF_TOKEN")
    client.fail("token was not accepted", env={"HF_TOKEN": TOKEN + "x"})
    client.fail("not one word", env={"HF_TOKEN": TOKEN + "\r\nHeader: x"})
    folder = client.resolve(env={"HF_TOKEN": TOKEN})
    assert contents(folder) == MODEL
    assert (folder / WEIGHTS).resolve().name == etag_of(CONTENT)
    assert [(r.method, r.headers.get("Authorization")) for r in hub.storage.requests] == [("GET", None)]

    (client.folder / "hf" / "token").write_text(TOKEN + "\n")
    client.fail("set HF_TOKEN", env={"HF_HUB_CACHE": "second", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1})
    client.resolve(env={"HF_HUB_CACHE": "second"})


def test_redirects(client, hub):
    hub.token, env = TOKEN, {"HF_TOKEN": TOKEN}
    hub.faults["HEAD", "config.json"] = [status(302, Location=f"file://{client.folder}/x")]
    client.fail("not HTTPS", env=env)
    moved = status(307, Location="config.json", ETag="of-the-redirect")
    hub.faults["HEAD", "config.json"] = [moved] * 11
    client.fail("redirects", env=env)
    hub.faults = {("HEAD", "config.json"): [moved] * 2, ("GET", "config.json"): [moved]}
    folder = client.resolve(env=env)
    assert contents(folder) == MODEL
    assert (folder / "config.json").resolve().name == etag_of(b"config.json")


def test_a_proxy(client, serve, hub):
    proxy = serve()
    assert contents(client.resolve(env={"http_proxy": proxy.url})) == MODEL
    assert (hub.requests, sorted(proxy.downloads())) == ([], sorted(MODEL))


def test_certificates(client, serve, hub):
    key, certificate = client.folder / "key.pem", client.folder / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = serve(tls)
    client.env["HF_ENDPOINT"] = secure.url
    client.fail("certificate")
    for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        client.resolve(env={variable: certificate, "HF_HOME": variable})
    secure.storage = hub
    client.fail("not HTTPS", env={"SSL_CERT_FILE": certificate})
    assert hub.requests == []


def test_cut_connections_are_resumed(client, hub, serve):
    hub.storage = serve()
    hub.faults["HEAD", WEIGHTS] = [status(500)]
    hub.storage.faults["GET", WEIGHTS] = [*[cut_after(100)] * 4, status(502)]
    assert contents(client.resolve()) == MODEL
    assert hub.storage.ranges(WEIGHTS) == [None, *(f"bytes={start}-" for start in (100, 200, 300, 400, 400))]


@pytest.mark.parametrize("honours_range", [True, False])
def test_the_next_run_resumes(client, hub, honours_range):
    hub.faults["GET", WEIGHTS] = [cut_after(5000), *[cut_after(0)] * 3]
    client.fail("the next run will resume it")
    assert client.partial_sizes() == [5000]
    assert not list(client.cache.rglob(WEIGHTS)) + list(client.cache.rglob(etag_of(CONTENT)))
    client.fail("HF_HUB_OFFLINE", env={"HF_HUB_OFFLINE": 1})
    hub.faults["GET", WEIGHTS] = [] if honours_range else [lambda request: request.reply(200, CONTENT)]
    assert contents(client.resolve()) == MODEL
    assert (hub.ranges(WEIGHTS)[-1], client.partial_sizes()) == ("bytes=5000-", [])


@pytest.mark.parametrize(
    "faults",
    [
        [lambda request: request.reply(200, b"<html>log in</html>")],
        [lambda request: request.reply(200, b"<html>no length</html>", {"Content-Length": None}, 100)],
        [lambda request: request.reply(200, CONTENT + b"more", {"Content-Length": None}, len(CONTENT) + 4)],
        [cut_after(9), lambda request: request.reply(206, CONTENT[:-9], {"Content-Range": "bytes 0-1199990/1200000"})],
    ],
)
def test_a_wrong_body_is_not_kept(client, hub, faults):
    hub.faults["GET", WEIGHTS] = list(faults)
    client.fail("something other than what was asked for")
    assert client.partial_sizes() == []
    assert contents(client.resolve()) == MODEL


@pytest.mark.parametrize("partial", [CONTENT, CONTENT + b"more"], ids=["whole", "too long"])
def test_partial_files_that_cannot_grow(client, partial):
    client.resolve(REPO, "--no-weights")
    (client.cache / "models--owner--model" / "blobs" / f"{etag_of(CONTENT)}.nibble.incomplete").write_bytes(partial)
    assert contents(client.resolve()) == MODEL


def test_a_write_that_fails(client):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    client.fail("cannot write to the cache", preexec_fn=limit_files)
    assert client.partial_sizes() == [1000]
    assert contents(client.resolve()) == MODEL


def test_a_silent_server_is_given_up(client, hub):
    over = threading.Event()
    hub.faults["HEAD", "config.json"] = [lambda request: over.wait(60)]
    client.fail("Timeout", env={"HF_HUB_DOWNLOAD_TIMEOUT": 1})
    over.set()


@pytest.mark.parametrize("kill_first", [False, True])
def test_two_processes_at_once(client, hub, kill_first):
    begun, go_on = threading.Event(), threading.Event()

    def stall(request):
        request.send_file(5000)
        begun.set()
        if go_on.wait(60) and not kill_first:
            request.wfile.write(CONTENT[5000:])

    hub.faults["GET", WEIGHTS] = [stall]
    first = client.start()
    assert begun.wait(60)
    second = client.start()
    assert "Waiting for another program" in second.stderr.readline()
    if kill_first:
        first.kill()
    go_on.set()
    client.finish(first, -signal.SIGKILL if kill_first else 0)
    assert contents(client.finish(second, 0)) == MODEL
    assert len(hub.ranges(WEIGHTS)) == 1 + kill_first


def test_the_real_hub(build, tmp_path, real_model, real_model_name):
    if os.environ.get("HF_HUB_OFFLINE") == "1":
        pytest.skip("HF_HUB_OFFLINE is set")
    client = Client(build, tmp_path, None)
    client.env = dict(os.environ) | {"HF_HUB_CACHE": tmp_path}
    folder = client.resolve(real_model_name, "--no-weights")
    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    fetched = contents(folder)
    assert "eos_token" in json.loads(fetched.pop("special_tokens_map.json"))
    assert fetched == {name: (real_model / name).read_bytes() for name in names}
