"""The manual names only what exists, and its C compiles."""

import re

import pytest
from building import CC, EXAMPLES, ONCE, ROOT, cached, output_of, public_functions

pytestmark = ONCE

DOCS = ROOT / "docs"
CODE = "".join(
    block
    for name in ("reference.md", "embedding.md")
    for block in re.findall(r"```c\n(.*?)```", (DOCS / name).read_text(), re.DOTALL)
)


def test_the_examples_compile(build, tmp_path):
    (tmp_path / "manual.c").write_text(CODE)
    includes = [f"-I{ROOT}/include", "-idirafter" + cached(build, "VULKAN_HEADERS")]
    output_of(CC, "-std=c11", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", *includes, tmp_path / "manual.c")


def test_the_readmes_lines_compile(tmp_path):
    (lines,) = re.findall(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "readme.c").write_text(
        "#include <stdio.h>\n#include <nibble/conversation.h>\n"
        "void ask(nib_gpu *gpu, nib_model *model, nib_tokenizer *tokenizer, nib_context *context,\n"
        "nib_sequence *sequence, nib_conversation *talk, nib_outcome outcome, const nib_piece *piece, nib_error err)\n"
        f"{{\n{lines}}}\n"
    )
    output_of(CC, "-std=c11", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "readme.c")


def test_every_function_has_a_row_and_an_example():
    functions = public_functions("nibble") | {"nib_vulkan_span", "nib_webgpu_span"}
    rows = re.findall(r"^\| (`nib_.*?) \|", (DOCS / "reference.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"nib_\w+", "".join(rows))) == functions
    code = CODE + "".join(path.read_text() for path in EXAMPLES.glob("*.c"))
    assert not functions - set(re.findall(r"(nib_\w+)\(", code))


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_each_known_fault_has_its_tests():
    sources = "".join(path.read_text() for kind in ("py", "c") for path in ROOT.glob(f"tests/**/test_*.{kind}"))
    rows = (DOCS / "testing.md").read_text().split("## Known faults")[1].split("|---|---|\n")[1].splitlines()
    for row in rows:
        names = re.findall(r"`(\w+)`", row.split("|")[2])
        assert names and all(re.search(rf"(def|void) {name}\(", sources) for name in names), row
