"""The chat page's Markdown, beside markdown-it's; and what a model's text cannot do."""

import random

import pytest
from markdown_it import MarkdownIt

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

SAMPLES = [
    "# One\n\n## Two *words* ##\ntext\nmore text\n\n---\n\n#no heading",
    "**a *b* c** ***d*** *e **f*** ~~g~~ _h_ __i__ snake_case_name 2 * 3 * 4 *a**b**c* **(x)**: **open",
    "`a*b*` ``c ` d`` \\*e\\* `open <b>x</b> a < b > c",
    "[a **b**](https://a.test/x_(y)) <https://b.test> [c](mailto:c@c.test) [d] (e) [f](javascript:x)",
    "1. a\n2. b\n   - c\n   - d\n     1. e\n\n   text\n\n3. f\n\n- g\n* h\n\n7) i",
    "Steps:\n1. Run:\n   ```sh\n   a <b>\n\n     c\n   ```\n2. Done",
    "````md\n```js\nx\n```\n````\n~~~\ny\n~~~\n```py\nnot closed\n",
    "> a\n> > b\n>\n> - c\n\nd",
    "Before\n\n| a | b |\n|---|:-:|\n| `x` | y \\| z |\n| only |\n\na | b",
]

# What matters of some elements: ours wrap code and tables, and every item's text is a paragraph.
OUTLINE = """([text, theirs]) => import("./markdown.js").then(({showMarkdown}) => {
    const outline = (parent) => [...parent.childNodes].map((node) => {
        if (node.nodeType === Node.TEXT_NODE) return node.data;
        const tag = node.localName;
        if (node.className === "code") return outline(node.lastChild.cloneNode(true)).replace(/^/, "<pre>") + "</pre>";
        if (tag === "div" || (tag === "p" && parent.localName === "li")) return outline(node);
        return `<${tag}${node.getAttribute("href") ?? node.getAttribute("start") ?? ""}>${outline(node)}</${tag}>`;
    }).join("");
    const ours = document.createElement("div");
    showMarkdown(ours, text);
    return [ours, new DOMParser().parseFromString(theirs, "text/html").body].map(outline);
})"""

RENDER = """async (texts) => {
    const {showMarkdown} = await import("./markdown.js");
    const [parent, seen] = [document.createElement("div"), new Set()];
    for (const text of texts) {
        showMarkdown(parent, text);
        const fresh = document.createElement("div");
        showMarkdown(fresh, text);
        if (!fresh.isEqualNode(parent)) throw new Error(`What was shown before changed ${text}`);
        for (const each of parent.querySelectorAll("*")) {
            seen.add(each.localName);
            for (const {name, value} of each.attributes) seen.add(name === "href" ? value.split(":")[0] + ":" : name);
        }
    }
    return [...seen];
}"""
ALLOWED = (
    "p br hr h1 h2 h3 h4 h5 h6 em strong s code pre a ul ol li blockquote table thead tbody tr th td div span button "
    "class dir start style type target rel http: https: mailto:"
)


def test_markdown(page):
    reference = MarkdownIt("js-default", {"breaks": True})
    for text in SAMPLES:
        ours, theirs = (
            "".join(part if i % 2 else part.replace("\n", "") for i, part in enumerate(outline.split("pre>")))
            for outline in page.evaluate(OUTLINE, [text, reference.render(text)])
        )
        assert ours == theirs

    pieces = ["\n", "\n", "\n\n", " ", "  ", "a", "*", "**", "_", "`", "```", "- ", "1. ", "> ", "# ", "|", "|-|", "\\"]
    pieces += ["[", "](", ")", "![a](", "<", ">", "javascript:x", "data:x", "https://a.test", '" onclick="x']
    pieces += ["<img src=x onerror=x>", "<script>", "\t", "\r", "\u2028", "\xa0"]
    rng = random.Random(0)
    texts = ["".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(1000)]
    # A model that repeats itself must not overflow the stack.
    texts += [piece * 10_000 for piece in ("*a ", "> ", "- ", "[", "[a](", "` ``", "`", " ", "#", "http://(", "|\n")]
    assert {"a", "code", "ul", "https:"} <= set(page.evaluate(RENDER, texts)) <= set(ALLOWED.split())
