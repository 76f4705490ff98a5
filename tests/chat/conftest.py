import pytest
from chat.chat_driver import ChatDriver
from chat.json_tokenizer import json_tokenizer
from text.text_samples import write_folder


@pytest.fixture
def chat(build, tmp_path):
    """One process a test, so that a leak is charged to the test that made it."""
    with ChatDriver(build / "tests" / "chat_driver") as driver:
        driver.use(json_tokenizer(), write_folder(tmp_path / "plain", json_tokenizer()))
        yield driver
