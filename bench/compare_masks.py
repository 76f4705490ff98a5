"""Times compiling schemas and making masks, in nibble and in llguidance, over the same replies.

    compare_masks.py BUILD VOCABULARY.gguf

The vocabulary is a byte-level one. Needs gguf, numpy and pydantic, and llguidance for its row.
"""

import argparse
import datetime
import importlib
import importlib.util
import json
import subprocess
import tempfile
import time
import uuid
from typing import Annotated, Any, Literal

import gguf
import numpy as np
from pydantic import BaseModel, Field

PROSE = (
    "The bridge at Köln is out, so the caravan waits by the ford until morning. "
    'Its leader said, "We lose a day, but not the wagons."\nNobody argued.'
)


class Action(BaseModel):
    action: Literal["attack", "flee", "hide", "trade", "wait"]
    target: int | None = Field(ge=0, le=500)
    say: str = Field(max_length=200)


class Line(BaseModel):
    sku: str = Field(pattern=r"^[A-Z]{3}-\d{4}$")
    name: str = Field(min_length=1, max_length=80)
    count: int = Field(gt=0)
    price: float = Field(ge=0)


class Order(BaseModel):
    id: uuid.UUID
    placed: datetime.datetime
    email: str = Field(json_schema_extra={"format": "email"})
    link: str = Field(json_schema_extra={"format": "uri"})
    lines: list[Line] = Field(min_length=1, max_length=50)
    notes: str | None = None


class Section(BaseModel):
    title: str
    text: str
    tags: set[Literal["draft", "public", "old"]]
    sections: list["Section"] = []


class Move(BaseModel):
    kind: Literal["move"]
    to: tuple[float, float, float]


class Speak(BaseModel):
    kind: Literal["speak"]
    slug: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    text: str


class Plan(BaseModel):
    steps: list[Annotated[Move | Speak, Field(discriminator="kind")]]
    facts: dict[str, Any]


def examples() -> list[BaseModel]:
    lines = [
        Line(sku=f"ABC-{1000 + 37 * i}", name=f"Brass hinge, size {i}", count=i + 1, price=2.75 * i) for i in range(4)
    ]
    moment, site = datetime.datetime(2026, 3, 1, 9, 30, tzinfo=datetime.UTC), "https://example.org/orders/17?view=full"
    leaf = Section(title="The ford", text=PROSE, tags={"draft"})
    steps: list[Move | Speak] = [
        Move(kind="move", to=(1.5, -20, 0.125)),
        Speak(kind="speak", slug="warn_the_guard", text=PROSE),
    ]
    return [
        Action(action="trade", target=42, say=PROSE),
        Order(id=uuid.UUID(int=3**80), placed=moment, email="orders@example.org", link=site, lines=lines, notes=PROSE),
        Section(title="Day one", text=PROSE, tags=set(), sections=[leaf, leaf.model_copy(update={"sections": [leaf]})]),
        Plan(steps=steps * 2, facts={"weather": "rain", "wagons": [3, 4], "guard": {"awake": True}}),
    ]


class Vocabulary:
    """What llguidance asks of a tokenizer."""

    def __init__(self, path: str) -> None:
        fields = gguf.GGUFReader(path).fields
        shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = [byte for byte in range(256) if byte not in shown]
        byte_of = {chr(byte): byte for byte in shown} | {chr(256 + i): byte for i, byte in enumerate(hidden)}
        pairs = list(
            zip(*(fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type")), strict=True)
        )
        self.tokens = [bytes(map(byte_of.__getitem__, text)) if kind == 1 else text.encode() for text, kind in pairs]
        self.special_token_ids = [i for i, (_, kind) in enumerate(pairs) if kind != 1]
        self.eos_token_id, self.bos_token_id = fields["tokenizer.ggml.eos_token_id"].contents(), None
        self.ids = {token: i for i, token in enumerate(self.tokens)}

    def __call__(self, text: bytes) -> list[int]:
        return [self.ids[bytes([byte])] for byte in text]


def llguidance_cases(path: str, cases: list[dict[str, Any]], ours: list[dict[str, Any]]) -> list[dict[str, Any]]:
    guidance = importlib.import_module("llguidance")
    tokenizer = guidance.LLTokenizer(guidance.TokenizerWrapper(Vocabulary(path)))
    mask, results = np.zeros((tokenizer.vocab_size + 31) // 32, np.int32), []
    for case, our in zip(cases, ours, strict=True):
        grammar = guidance.LLMatcher.grammar_from_json_schema(case["schema"], overrides={"coerce_one_of": True})
        result: dict[str, Any] = {"masks": []}
        for tokens in our["tokens"]:
            start = time.perf_counter()
            matcher = guidance.LLMatcher(tokenizer, grammar, log_level=0)
            result["compile"] = time.perf_counter() - start
            for token in tokens if not matcher.is_error() else []:
                start = time.perf_counter()
                matcher.unsafe_compute_mask_ptr(mask.ctypes.data, mask.nbytes)
                matcher.consume_token(token)
                result["masks"].append(time.perf_counter() - start)
        results.append(result | ({"refusal": matcher.get_error()} if matcher.is_error() else {}))
    return results


def report(name: str, results: list[dict[str, Any]]) -> None:
    passed = [result for result in results if "refusal" not in result]
    masks, compiles = 1e6 * np.concatenate([r["masks"] for r in passed]), [1e3 * r["compile"] for r in passed]
    print(
        f"{name}: {len(passed)} of {len(results)} schemas; {len(masks)} masks, {masks.mean():.0f} us on average and "
        f"{np.percentile(masks, 99):.0f} us at the 99th percentile; compiling {np.median(compiles):.1f} ms at the "
        f"median and {max(compiles):.1f} ms at the most"
    )


def main(build: str, vocabulary: str) -> None:
    cases = [
        {
            "schema": json.dumps(one.model_json_schema()),
            "replies": [one.model_dump_json(indent=indent) for indent in (None, 2)],
        }
        for one in examples()
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(cases, file)
        file.flush()
        ours = json.loads(subprocess.check_output([f"{build}/mask_bench", vocabulary, file.name]))
    print(f"nibble arranges the vocabulary once, in {ours['index']:.2f} s")
    report("nibble", ours["cases"])
    if importlib.util.find_spec("llguidance"):
        report("llguidance", llguidance_cases(vocabulary, cases, ours["cases"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build")
    parser.add_argument("vocabulary")
    main(**vars(parser.parse_args()))
