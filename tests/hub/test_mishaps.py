"""Damage on the way and in the cache, mirrors that answer unlike the hub, and caches that cannot be written."""

import email.utils
import gzip
import hashlib
import json
import os
import random
import shutil
import time

import pytest
from hub.client import CONTENT, MODEL, SETTINGS, TOKEN, WEIGHTS, contents, status
from hub.mock_hub import REPO, etag_of
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from unprivileged import obey_permissions

OFFLINE = {"HF_HUB_OFFLINE": 1}
INDEX = "model.safetensors.index.json"


def with_hole(content):
    middle = len(content) // 2
    hole = bytes(min(65536, middle))
    return content[:middle] + hole + content[middle + len(hole) :]


def send_with_hole(request):
    request.content = with_hole(request.content)
    request.send_file()


def forget_checks(client):
    """Leaves the cache as huggingface_hub or nibble 0.1 would have written it."""
    shutil.rmtree(client.cached / ".nibble")


def marks(client):
    return {path.name for path in client.cached.glob(".no_exist/*/*")}


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer_config.json"])
def test_a_damaged_download_never_gets_its_name(client, hub, name):
    hub.faults["GET", name] = [send_with_hole] * 3
    client.fail(f"{name} arrived damaged")
    assert not list(client.cached.glob(f"blobs/{etag_of(MODEL[name])}*")) + list(client.cached.rglob(name))
    assert contents(client.resolve()) == MODEL
    assert "fetched once more" in client.log


@pytest.mark.parametrize("tag", [hashlib.sha1(CONTENT).hexdigest(), etag_of(CONTENT).upper(), "5f3a-124f80"])
def test_a_mirrors_own_tags_are_taken(client, hub, tag):
    hub.faults["HEAD", WEIGHTS] = [lambda r: r.reply(200, CONTENT, {"X-Repo-Commit": hub.commit, "ETag": tag})] * 2
    os.truncate(client.resolve() / WEIGHTS, 5)
    assert contents(client.resolve()) == MODEL


@pytest.mark.parametrize("suffix, ranges", [(".incomplete", [None]), (".nibble.incomplete", ["bytes=500000-", None])])
def test_a_partial_file_with_a_hole(client, hub, suffix, ranges):
    client.resolve(REPO, "--no-weights")
    partial = client.cached / "blobs" / (etag_of(CONTENT) + suffix)
    partial.write_bytes(with_hole(CONTENT[:500_000]))
    assert contents(client.resolve()) == MODEL
    assert hub.ranges(WEIGHTS) == ranges
    assert client.partial_sizes() == ([500_000] if suffix == ".incomplete" else [])  # Another program's is left to it.


DAMAGE = {"cut": lambda data: data[:-1], "empty": lambda data: b"", "long": lambda data: data + b" ", "hole": with_hole}


@pytest.mark.parametrize("was_checked", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cached_file_is_fetched_again(client, hub, no_server, damage, was_checked):
    folder = client.resolve()
    for name in (WEIGHTS, "config.json", "tokenizer_config.json"):
        if not was_checked:
            forget_checks(client)
        (folder / name).write_bytes(DAMAGE[damage](MODEL[name]))
        client.fail(f"the cached {name} of {REPO} is damaged", env=OFFLINE)
        client.fail(f"the cached {name} of {REPO} is damaged", env=no_server)
        hub.requests.clear()
        assert contents(client.resolve()) == MODEL
        assert hub.downloads() == [name] and f"The cached {name} differs" in client.log


def test_an_older_cache_opens_with_no_request(client, hub):
    folder = client.resolve()
    forget_checks(client)
    unasked = client.cached / ".no_exist" / hub.commit
    shutil.rmtree(unasked / "additional_chat_templates")
    (unasked / "modules.json").unlink()
    hub.requests.clear()
    assert (client.resolve(), client.log, hub.requests) == (folder, "", [])


def test_a_blob_is_hashed_only_when_it_has_changed(client):
    """Damage that keeps both the size and the time of change is the one way to see that a blob is not read."""
    weights = client.resolve() / WEIGHTS
    os.utime(weights, (1, 1))
    client.resolve(env=OFFLINE)
    weights.write_bytes(with_hole(CONTENT))
    os.utime(weights, (1, 1))
    client.resolve(env=OFFLINE)
    os.utime(weights, (2, 2))
    client.fail("is damaged", env=OFFLINE)


def test_a_file_in_place_of_a_link_is_the_users_own(client):
    config = client.resolve() / "config.json"
    config.unlink()
    config.write_text("edited")
    (client.cached / "refs" / "main").unlink()
    assert contents(client.resolve()) == MODEL | {"config.json": b"edited"}


def test_whatever_goes_wrong_a_success_has_the_right_bytes(client, hub):
    rng = random.Random(1)
    faults = [send_with_hole, status(404), status(403), lambda r: r.send_file(rng.randrange(1, 9))]
    outcomes = set()
    for _ in range(40):
        name = rng.choice(list(MODEL))
        blob = client.cached / "blobs" / etag_of(MODEL[name])
        if blob.exists():
            blob.write_bytes(rng.choice(list(DAMAGE.values()))(MODEL[name]))
        hub.faults = {
            ("GET", name): rng.choices(faults, k=rng.randrange(3)),
            ("HEAD", name): [status(404)] * (rng.random() < 0.2),
        }
        process = client.start()
        folder = process.communicate(timeout=60)[0].strip()
        outcomes.add(process.returncode)
        assert process.returncode == 1 or contents(client.folder / folder) == MODEL
        assert not marks(client) & MODEL.keys()
    assert outcomes == {0, 1}


@pytest.mark.parametrize("name", list(MODEL))
@pytest.mark.parametrize("headers", [{}, {"X-Repo-Commit": "a" * 40}, {"X-Error-Code": "RevisionNotFound"}], ids=str)
def test_a_stray_404_is_an_error_and_is_forgotten(client, hub, name, headers):
    hub.faults["HEAD", name] = [status(404, **headers)]
    client.fail("HTTP 404")
    assert try_to_load_from_cache(REPO, name, client.cache, hub.commit) is None
    assert contents(client.resolve()) == MODEL


def test_the_hubs_word_is_remembered_only_with_its_commit(client, hub):
    hub.faults["HEAD", "generation_config.json"] = [status(404, **{"X-Error-Code": "EntryNotFound"})]
    client.resolve(REPO, "--no-weights")
    assert marks(client) == {
        "special_tokens_map.json",
        "chat_template.jinja",
        "additional_chat_templates",
        "modules.json",
    }


@pytest.mark.parametrize("listed_commit", [None, "b" * 40])
def test_a_mirror_whose_404s_are_all_bare(client, hub, listed_commit):
    hub.explains_404, hub.listed_commit = False, listed_commit
    hub.faults["GET", "model"] = [status(404)]
    client.fail("no list of files to tell whether it exists")
    assert marks(client) == set()
    assert contents(client.resolve()) == MODEL
    assert any("/revision/" in request.path for request in hub.requests) == bool(listed_commit)
    hub.requests.clear()
    assert contents(client.resolve()) == MODEL and hub.requests == []
    hub.files = {"m.gguf": b"GGUF"}
    assert client.resolve(env={"HF_HUB_CACHE": "other"}).name == "m.gguf"


def test_a_wrong_mark_goes_once_the_hub_is_asked_again(client, hub):
    name = "tokenizer_config.json"
    del hub.files[name]
    client.resolve()
    hub.files[name] = MODEL[name]
    (client.cached / "refs" / "main").unlink()
    assert str(client.resolve() / name) == try_to_load_from_cache(REPO, name, client.cache)


@pytest.mark.parametrize(
    "method, code, headers",
    [
        ("HEAD", 429, {"RateLimit": '"resolvers";r=0;t=0', "RateLimit-Policy": '"fixed window";q=3000;w=300'}),
        ("GET", 429, {"Retry-After": 1}),
        ("GET", 503, {"Retry-After": 1, "RateLimit": '"resolvers";r=9;t=200'}),
        ("HEAD", 429, {}),
    ],
)
def test_a_busy_hub_is_waited_for(client, hub, method, code, headers):
    refused = []

    def refuse_for_a_second(request):
        refused.append(time.monotonic())
        if refused[-1] - refused[0] >= 1:
            return request.send_file()
        request.reply(code, b"no", headers)

    hub.faults[method, WEIGHTS] = [refuse_for_a_second] * 9
    assert contents(client.resolve()) == MODEL
    assert len(refused) == 2 and "Waiting 1 s" in client.log


def test_waiting_has_limits(client, hub):
    soon = status(429, **{"Retry-After": email.utils.formatdate(0, usegmt=True)})
    hub.faults["HEAD", "config.json"] = [soon] * 6
    client.fail("too many requests (HTTP 429): try again later; with HF_TOKEN set")
    assert client.log.count("Waiting 0 s") == 5
    for headers in ({"Retry-After": 86400}, {"RateLimit": '"api";r=0;t=86400'}):
        hub.faults["HEAD", "config.json"] = [status(429, **headers)]
        client.fail("try again in 86400 s", env={"HF_TOKEN": TOKEN})
        assert "HF_TOKEN" not in client.log and "Waiting" not in client.log


def send_unsized(compress=False, has_length=False, last_chunk=b"0\r\n\r\n"):
    def send(request):
        body = gzip.compress(request.content, 1) if compress else request.content
        headers = {"X-Repo-Commit": request.server.commit, "ETag": etag_of(request.content)}
        headers["Content-Encoding"] = "gzip" if compress else None
        if not has_length:
            headers |= {"Content-Length": None, "Transfer-Encoding": "chunked"}
            body = b"%x\r\n%s\r\n%s" % (len(body), body, last_chunk)
        request.reply(200, body, headers, None if last_chunk else len(body))

    return send


@pytest.mark.parametrize("how", [{}, {"compress": True}, {"compress": True, "has_length": True}], ids=str)
def test_a_mirror_that_chunks_or_compresses(client, hub, how):
    hub.faults = {(method, name): [send_unsized(**how)] for method in ("HEAD", "GET") for name in MODEL}
    hub.faults["GET", WEIGHTS].insert(0, send_unsized(last_chunk=b""))
    assert contents(client.resolve()) == MODEL
    assert hub.ranges(WEIGHTS) == [None, None]
    assert {request.headers["Accept-Encoding"] for request in hub.requests} == {"identity"}


def test_a_file_of_unknown_size_is_checked_too(client, hub):
    hub.faults = {("HEAD", WEIGHTS): [send_unsized()], ("GET", WEIGHTS): [status(200)] * 2}
    client.fail("arrived damaged")
    assert client.partial_sizes() == []


@pytest.mark.parametrize("has_index", [True, False])
def test_a_whole_set_of_shards_that_no_index_names(client, hub, has_index):
    stale = {str(i): f"model-0000{i}-of-00005.safetensors" for i in range(1, 6)}
    wanted = SETTINGS | {f"model-0000{i}-of-00002.safetensors": b"%d" % i for i in (1, 2)}
    wanted |= {INDEX: json.dumps({"weight_map": stale}).encode()} if has_index else {}
    hub.files = wanted | {"model-00001-of-00003.safetensors": b"stray"}
    assert contents(client.resolve()) == wanted
    hub.requests.clear()
    assert client.resolve() == client.resolve(env=OFFLINE) and hub.requests == []
    hub.files["model-00001-of-00001.safetensors"] = b"another set"
    client.fail("a set of 1 shards and a set of 2", env={"HF_HUB_CACHE": "other"})


@pytest.fixture
def read_only(client):
    """Makes the cache so, and gives the options with which a program feels it."""

    def make():
        for path in [client.cache, *client.cache.rglob("*")]:
            path.chmod(0o555)
        return {"preexec_fn": obey_permissions}

    yield make
    for path in [client.cache, *client.cache.rglob("*")]:
        path.chmod(0o755)


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_a_read_only_cache_with_no_ref(client, hub, read_only, has_moved_on):
    for name in MODEL:
        hf_hub_download(REPO, name, revision=hub.commit, cache_dir=client.cache, endpoint=hub.url, token=False)
    assert not (client.cached / "refs" / "main").exists()
    folder, options = client.cached / "snapshots" / hub.commit, read_only()
    hub.commit = "b" * 40 if has_moved_on else hub.commit
    assert client.resolve(**options) == folder
    assert ("Using the cached copy" in client.log) == has_moved_on
    assert client.resolve(env=OFFLINE, **options) == folder


def test_a_read_only_cache_that_lacks_a_file_names_the_permission(client, read_only):
    client.cache.mkdir(parents=True)
    client.fail(f"cannot write {client.cache}/.locks: Permission denied", **read_only())
    client.cache.chmod(0o755)
    client.resolve(REPO, "--no-weights")
    client.fail("Permission denied", **read_only())
