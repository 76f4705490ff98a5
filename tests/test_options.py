"""Help, other programs' spellings of options, and sizes with units."""

import re
import shlex

import pytest

pytestmark = pytest.mark.of_host


def test_help_opens_with_an_example_and_hides_the_device_switches(program):
    def text(*args):
        return program("nibble", *args).stdout.decode()

    overview = text("help")
    for name in re.findall(r"^  (\w+)", overview, re.MULTILINE):
        common, whole = text(name, "--help"), text(name, "--help-all")
        assert text("help", name) == common
        assert "--max-binding" not in common and ("--max-binding" in whole) <= ("--help-all" in common)
        assert set(re.findall(r"^  .*", common, re.MULTILINE)) <= set(whole.splitlines())
        example = common.splitlines()[1]
        assert example.startswith(f"Example: nibble {name}")
        assert text(*shlex.split(example)[2:], "--help") == common  # which is reached only if its options are taken
    assert "--no-subgroups" in text("run", "--help-all") and "--temp" in text("run", "-h")


def test_other_programs_spellings_are_taken(nibble, model):
    ours = nibble("run", model, "Once", "--raw", "--temp", 2, "--seed", 3, "--top-k", 5, "--ctx", 6)
    theirs = nibble("run", "Once", "--raw", "--temperature=2", "-s", 3, "--top_k", 5, "-c", 6, "-m", model)
    assert theirs.stdout == ours.stdout and "context of 6 tokens" in theirs.stderr
    assert "; 2 new tokens" in nibble("run", "-hf", model, "-p", "Once", "--raw", "--max-tokens", 2).stderr


@pytest.mark.parametrize(
    "words, args",
    [
        ("did you mean --temp?", "run m --tmep 1"),
        ("did you mean --ctx?", "run m -ctx 1"),
        ("did you mean --repeat-penalty?", "chat m --repeat 1"),
        ("see 'nibble run --help'", "run m -z"),
        ("every layer runs on the GPU", "serve m -ngl 99"),
        ("owner/name:file.gguf", "run -hf a/b --hf-file c.gguf"),
        ("put a prompt in quotes", "run m Name a river"),
        ("did you mean chat?", "caht m"),
        ("did you mean run?", "help rnu"),
        ("a command has to come before", "-m model.gguf"),
        ("a command has to come before", "owner/name Hi"),
        *(("such as 500 or 8k", f"run m --ctx {size}") for size in ("4G", "1.5", "k", "8kk", "1.2.3k", "1e3k", "-1k")),
        ("such as 500 or 1G", "run m --max-memory 99999999999T"),
        ("a whole number", "serve m --idle 1m"),
    ],
)
def test_a_near_miss_is_answered(fails, words, args):
    fails(words, *args.split(), status=2)


@pytest.mark.parametrize("size, count", [("8k", 8192), ("1.5K", 1536), ("2kB", 2000), ("1MiB", 1 << 20)])
def test_sizes_take_units(nibble, model, size, count):
    text = nibble("inspect", model, "--ctx", size, "--max-memory", "1G").stdout.decode()
    assert f"for {count} tokens" in text and "with 1073.7 MB" in text
