import pytest
from text_driver import Driver
from text_samples import train


@pytest.fixture
def driver(build):
    """One process a test, so that a leak is charged to the test that made it."""
    with Driver(build / "tests" / "text_driver") as process:
        yield process


@pytest.fixture(scope="session")
def small_json():
    """The text of a small tokenizer.json in the style of Llama 3."""
    return train("llama-bpe", size=400).to_str()
