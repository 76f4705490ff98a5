"""The names that people type, and which of a repository's GGUF files they mean."""

import re

import pytest
from hub.client import MODEL, contents
from hub.mock_hub import REPO
from huggingface_hub import hf_hub_download, hf_hub_url

Q4, Q8 = "Model-Q4_K_M.gguf", "sub dir/Model.q8_0.gguf"
OFFLINE = {"HF_HUB_OFFLINE": 1}


def files(*names):
    return {name: name.encode() for name in names}


def test_every_form_of_a_name(client, hub):
    hub.files |= files(Q4, Q8)
    folder = client.resolve()
    forms = {
        folder: [
            *(f"{start}{REPO}" for start in ("hf.co/", "huggingface.co/", "https://www.huggingface.co/", "hf://")),
            *(f"{REPO}{end}" for end in ("/", "@main", f"@{hub.commit}", ":latest", "/model.safetensors")),
            *(
                f"https://huggingface.co/{REPO}{end}"
                for end in ("?library=x#y", "/tree/main", "/blob/main/config.json")
            ),
            f"{hub.url}/{REPO}",
        ],
        folder / Q4: [
            *(f"{REPO}{end}" for end in (":Q4_K_M", ":q4_k_m", f":{Q4.lower()}", f"/{Q4}", f"@main/{Q4}")),
            *(f"hf.co/{REPO}{end}" for end in (":Q4_K_M", "@main:Q4_K_M", ":Q4_K_M@main", f"?show_file_info={Q4}")),
            f"hf://{REPO}/{Q4}",
            f"hf://models/{REPO}@main/{Q4}",
            f"https://huggingface.co/{REPO}/blob/main/{Q4}",
        ],
        folder / Q8: [hf_hub_url(REPO, Q8) + "?download=true", f"{REPO}:Q8_0", f"hf.co/{REPO}/tree/main/sub%20dir"],
    }
    for path, names in forms.items():
        for name in names:
            assert client.resolve(name) == path, name
            hub.requests.clear()
            assert client.resolve(name) == path and hub.requests == [], name
    assert sorted(contents(folder)) == sorted([*MODEL, Q4, Q8])


def test_names_that_mean_no_model(client, hub):
    for name in ("datasets/a/b", "owner", f"{REPO}/blob/main/onnx/m.onnx", f"{REPO}/blob/main/%2E%2E/x.gguf"):
        client.fail("does not lead to a model", f"https://huggingface.co/{name}")
    client.fail("is not on the hub", f"ftp://127.0.0.1/{REPO}")
    for revision in ("", "..", "%2E%2E%2Fx"):
        client.fail("what follows the @", f"{REPO}@{revision}")
    assert hub.requests == []
    client.fail("it needs no tag", f"{REPO}:Q4_K_M")


@pytest.mark.parametrize("branch", ["v1.0", "refs/pr/7"])
def test_a_branch(client, hub, branch):
    hub.branch = branch
    folder = client.resolve(f"{REPO}@{branch}")
    theirs = hf_hub_download(REPO, "config.json", revision=branch, cache_dir=client.cache, local_files_only=True)
    assert str(folder / "config.json") == theirs and not (client.cached / "refs/main").exists()
    assert client.resolve(hf_hub_url(REPO, "config.json", revision=branch), env=OFFLINE) == folder
    client.fail("HF_HUB_OFFLINE", f"{REPO}@other", env=OFFLINE)


@pytest.mark.parametrize(
    "tag, names",
    [
        ("", ["m-Q4_K_M.gguf", "m-Q4_0.gguf", "m-UD-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf", "MTP/m-Q4_K_M.gguf"]),
        ("", ["m-q4_k_s.gguf", "m-IQ4_XS.gguf", "m-Q8_0.gguf", "m-draft-Q4_K_M.gguf"]),
        ("", ["m-IQ4_XS.gguf", "m-Q4_0_4_4.gguf", "m-Q5_K_M.gguf"]),
        ("", ["m-f16.gguf", "mmproj-m-f16.gguf", "imatrix.gguf", "mtp-m.gguf"]),
        ("", ["m-MTP-Q4_K_M-imatrix.gguf", "m-MTP-Q8_0.gguf"]),
        (":f16", ["model-F16.gguf", "m-BF16.gguf", "mmproj-F16.gguf"]),
        (":Q4_K", ["model_Q4_K.gguf", "m_Q4_K_M.gguf"]),
        (":q4_k_m", ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M-00001-of-00002.gguf"]),
        (":Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf", "m-Q4_0.gguf"]),
    ],
)
def test_the_first_of_these_is_chosen(client, hub, tag, names):
    hub.files = files(*reversed(names), "config.json")
    path = client.resolve(REPO + tag)
    assert path.read_text() == names[0] and f"Using {names[0]}" in client.log
    assert len([file for file in hub.downloads() if file.endswith(".gguf")]) == (2 if "-of-" in names[0] else 1)
    hub.requests.clear()
    assert client.resolve(REPO + tag) == path and hub.requests == []
    for choice in client.cached.rglob("*.choice"):  # which another program's download lacks
        choice.unlink()
    assert client.resolve(REPO + tag, env=OFFLINE) == path


@pytest.mark.parametrize("hub_lists_sizes", [True, False])
def test_the_list_of_choices_is_whole(client, hub, hub_lists_sizes):
    sizes = {f"a-long-name-for-a-model-{i:02}B-Q8_0.gguf": 1000 * i for i in range(1, 24)}
    parts = {f"big-F16-0000{i}-of-00002.gguf": 600_000 for i in (1, 2)}
    hub.files = {name: bytes(size) for name, size in (sizes | parts | {"mmproj-F16.gguf": 1}).items()}
    hub.lists_sizes = hub_lists_sizes
    wanted = [("Q8_0", f"{size / 1000} kB", name) for name, size in sizes.items()] + [("F16", "1.2 MB", min(parts))]
    cases = {"": "none of its 24 GGUF files has 4 bits", ":Q5": "it has no Q5", ":x.gguf": "it has no x.gguf"}
    for end, words in (cases | {":q8_0": "23 of its files are q8_0"}).items():
        client.fail(words, REPO + end)
        assert re.findall(r"^  (\S+) +(\S+ .B)  (.*)", client.log, re.MULTILINE) == wanted
    assert hub.downloads() == []
