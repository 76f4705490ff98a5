"""Names on the hub, through the wheel and huggingface_hub, with a hub on loopback."""

import huggingface_hub
import pytest
from building import ONCE
from chat.tool_caller import TEXT, WEATHER
from hub.mock_hub import MockHub

pytestmark = ONCE
SPLIT = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
GGUFS = ["m-Q4_0.gguf", "m-Q4_K_M.gguf", "m-F16.gguf", "mmproj-F16.gguf", *SPLIT]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = MockHub({name: name.encode() for name in GGUFS})
    constants = huggingface_hub.constants
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)
    yield hub
    hub.stop()


def test_a_folder_loads_by_name_and_then_offline(package, hub, tool_caller, monkeypatch):
    wanted = {path.name: path.read_bytes() for path in tool_caller.iterdir()}
    hub.files = wanted | {
        "consolidated.safetensors": b"again",
        "pytorch_model.bin": b"again",
        "onnx/config.json": b"{}",
    }
    with package.Model("owner/model") as model:
        assert str(model.chat("Warm?", tools=[WEATHER], temperature=0)) == TEXT
    assert sorted(hub.downloads()) == sorted(wanted)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert package._hub.find_model("owner/model") == model.path


@pytest.mark.parametrize(
    "name, files",
    [
        ("owner/model", ["m-Q4_K_M.gguf"]),
        ("https://huggingface.co/owner/model", ["m-Q4_K_M.gguf"]),
        ("owner/model@" + "a" * 40, ["m-Q4_K_M.gguf"]),
        ("hf.co/owner/model:f16", ["m-F16.gguf"]),
        ("owner/model:m-Q4_0.gguf", ["m-Q4_0.gguf"]),
        ("hf://owner/model/m-Q4_0.gguf", ["m-Q4_0.gguf"]),
        ("owner/model:Q8_0", SPLIT),
    ],
)
def test_a_name_chooses_its_files(package, hub, name, files):
    assert package._hub.find_model(name).read_text() == files[0]
    assert hub.downloads() == [file.rpartition("/")[2] for file in files]


def test_a_link_names_a_revision_and_a_file(package, hub):
    link = f"https://huggingface.co/owner/model/blob/{hub.commit}/m-Q4_0.gguf?download=true"
    assert package._hub.find_model(link).read_text() == "m-Q4_0.gguf"


def test_a_wrong_name_says_what_there_is(package, hub, tmp_path, monkeypatch):
    with pytest.raises(
        package.Error, match=r"no files for Q5_K_M; .*: Q8_0/\S+, m-F16.gguf, m-Q4_0.gguf, m-Q4_K_M.gguf$"
    ):
        package.Model("owner/model:Q5_K_M")
    with pytest.raises(package.Error, match="owner/other is no local path, and cannot be fetched"):
        package.Model("owner/other")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "owner").mkdir()
    hub.requests.clear()
    with pytest.raises(package.Error, match="owner/model"):
        package.Model("owner/model")
    assert not hub.requests
