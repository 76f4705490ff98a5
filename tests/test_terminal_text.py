"""No control code from a file, a name or an argument reaches the terminal."""

import random
import unicodedata

import pytest
from formats.tiny_models import Tiny, write_gguf

pytestmark = pytest.mark.of_host

CODES, SHOWN = b"\x1b[2J\x9b\xc2\x9b\xff\n", r"\x1B[2J\x9B\xC2\x9B\xFF\x0A"


def argument(data):
    return data.decode(errors="surrogateescape")


def escaped(data):
    """By Python's own UTF-8 decoder, and its table of control characters."""
    return "".join(
        "".join(f"\\x{byte:02X}" for byte in character.encode(errors="surrogateescape"))
        if unicodedata.category(character) in ("Cc", "Cs")
        else character
        for character in argument(data)
    )


def test_any_bytes_are_shown_as_python_reads_them(nibble):
    rng = random.Random(0)
    edges = [0x20, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    for _ in range(20):
        data = b"x" + bytes(rng.choice(edges if rng.random() < 0.8 else range(1, 256)) for _ in range(900))
        assert f"'{escaped(data)}'" in nibble(argument(data), status=2).stderr


@pytest.mark.parametrize(
    "args, status",
    [
        (["inspect", "{}"], 1),
        (["tokenize", "owner/name:{}"], 1),
        (["perplexity", "m", "{}"], 1),
        (["sort", "{}", "-o", "out"], 1),
        (["run", "m", "--{}"], 2),
        (["run", "m", "--temp", "{}"], 2),
    ],
)
def test_names_and_arguments(fails, args, status):
    fails(SHOWN, *(arg.format(argument(CODES)) for arg in args), status=status)


def test_a_files_name_and_its_metadata(fails, nibble, tmp_path):
    def name_the_tokenizer(writer):
        writer.kv_data[0]["tokenizer.ggml.model"].value = CODES

    def name_the_family(writer):
        writer.kv_data[0]["general.architecture"].value = CODES

    fails(SHOWN, "inspect", write_gguf(tmp_path / "a.gguf", Tiny(), edit=name_the_family))
    path = write_gguf(tmp_path / "b.gguf", Tiny(), edit=name_the_tokenizer)
    assert SHOWN in nibble("inspect", path).stdout.decode()
    path.rename(tmp_path / "é\x9b.gguf").write_text("no model")
    fails(r"é\xC2\x9B.gguf is not", "inspect", tmp_path / "é\x9b.gguf")


def test_a_long_message_is_cut_between_characters(fails):
    for start in ("", "a", "aa"):
        fails("€€€", "sort", start + "€" * 400, "-o", "out")
