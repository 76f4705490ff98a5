"""Embeddings, saved state and adapters in the module, against transformers, peft and the native library.

Each new device compiles its shaders again, and SwiftShader takes many seconds over those for long steps. So there are
few tests, each keeps its model loaded, and steps are short.
"""

import json
import re

import numpy as np
import pytest
from accuracy import assert_matches
from engine.scripts import context, logprob_error, run
from engine.test_state import sealed, split
from formats import encoders
from formats.adapters import random_adapter, with_strength, write_llama_gguf
from formats.encoders import WORDS, random_texts, spelled, write_json
from formats.tiny_models import Tiny, reference_logits, write_folder
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]

LIMIT = 5  # tokens in a step
TEXTS = random_texts([LIMIT] * 4)
IDS = [(7 * i + 3) % len(WORDS) for i in range(12)]
PROMPT = " ".join(f"w{i}" for i in IDS)
FAILURE = """async (call) => {
    try { await eval(call); } catch (error) { return `${error.name} ${error.code}: ${error.message}`; }
}"""


def assert_fail(page, calls):
    for call, pattern in calls.items():
        failure = page.evaluate(FAILURE, call)
        assert re.search(pattern, failure or "it did not fail"), (call, failure)


def pick_folder(page, folder):
    """Its files become the page's `picked`."""
    page.evaluate("""() => {
        document.querySelector("#folder")?.remove();
        const input = Object.assign(document.createElement("input"), {id: "folder", type: "file"});
        input.webkitdirectory = true;
        document.body.append(input);
    }""")
    page.set_input_files("#folder", folder)
    page.evaluate("void (window.picked = [...document.querySelector('#folder').files])")


def test_embedding_and_reranking(page, load, tmp_path):
    def embed(texts, **options):
        return page.evaluate("async (a) => (await model.embed(...a)).map((vector) => [...vector])", [texts, options])

    encoder = encoders.make("bert with a dense layer")
    folder = encoder.save(tmp_path / "bert")
    info = load(folder, contextTokens=LIMIT)
    assert [info[key] for key in ("generates", "reranks", "embeddingSize", "textTokens")] == [False, False, 20, LIMIT]
    too_long = f"context-full: Text 1: the text has {LIMIT + 2} tokens.* at most {LIMIT}.*truncate"
    calls = {
        f"model.embed(['w1', 'w2 '.repeat({LIMIT})])": too_long,
        "model.embed('w1', {dimensions: 21})": "bad-argument: 21 dimensions",
        "model.embed('w1', {prompt: 'passage'})": 'no prompt named "passage"',
        "model.embed(['w1', 2])": "bad-argument: Text 1 is no string",
        "model.rerank('w1', ['w2'])": "use embed",
        "model.generate([{role: 'user', content: 'w1'}]).next()": "unsupported: .*does not generate",
        "model.saveState()": "unsupported: .*does not generate",
        "model.embed(Array(20000).fill('w1 w2 w3'), {signal: AbortSignal.timeout(100)})": "TimeoutError",
    }
    assert_fail(page, calls)
    # None of their texts is left in the queue.
    assert_matches(embed(list(map(spelled, TEXTS))), [encoder.expected(ids) for ids in TEXTS])
    assert embed([]) == []
    [long] = random_texts([LIMIT + 20])
    short = encoder.expected([0, 5, 6, *long[1 : LIMIT - 3], 2])[:12]
    options = {"prompt": "query", "truncate": True, "dimensions": 12}
    one = page.evaluate("async (a) => [...await model.embed(...a)]", [spelled(long), options])
    assert_matches(one, short / np.linalg.norm(short))

    pick_folder(page, folder)
    assert page.evaluate("nibble.Model.load(picked).then((other) => (other.close(), other.info.embeddingSize))") == 20

    scorer, [query, *documents] = encoders.make("bert's scores"), random_texts([3] * 5)
    assert load(scorer.save(tmp_path / "scorer"), contextTokens=LIMIT)["reranks"]
    ranked = page.evaluate("(a) => model.rerank(...a)", [spelled(query), list(map(spelled, documents))])
    logits = np.ravel([scorer.expected(query + ids[1:], len(query)) for ids in documents])
    assert [one["index"] for one in ranked] == list(np.argsort(-logits))
    scores = np.array([one["score"] for one in ranked])
    assert np.allclose(np.log(scores / (1 - scores)), np.sort(logits)[::-1], atol=1e-2)
    assert_fail(page, {"model.embed('w1')": "use rerank"})

    page.set_input_files("#files", list((tmp_path / "scorer").iterdir()))
    assert "cannot chat" in page.wait_for_selector("#error").text_content()


@pytest.fixture
def speaker(tmp_path):
    """A folder whose every token is a word, and the same model in transformers."""
    folder = write_folder(tmp_path / "speaker", Tiny(layers=1), "F32")
    tokenizer = Tokenizer(models.WordPiece({f"w{i}": i for i in range(len(WORDS))}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"bos_token_id": None, "eos_token_id": None})
    return folder, AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


def reply(page, options="{}"):
    """The tokens that follow IDS."""
    script = f"""(text) => Array.fromAsync(model.generate(text, {{temperature: 0, maxTokens: 6, ...{options}}}))"""
    return [piece["token"] for piece in page.evaluate(script, PROMPT)[:-1]]


def is_greedy(tokens, reference):
    logits = reference_logits(reference, IDS + tokens)[len(IDS) - 1 : -1]
    return len(tokens) == 6 and (logits.max(1) - logits[range(len(tokens)), tokens] <= 0.02).all()


def check_states(page, program, speaker, tmp_path):
    folder, reference = speaker

    def restore(state):
        return page.evaluate("(bytes) => model.restoreState(Uint8Array.from(bytes))", list(state))

    run(program, folder, context(), ("assign", 0, *IDS[:9]), ("save", 0, tmp_path / "native"))
    native = (tmp_path / "native").read_bytes()
    # An emptied cache shows in the reply, so what is restored is not run again.
    fields, rest, cache = split(native)
    restore(sealed(fields, rest, bytes(len(cache))))
    assert not is_greedy(reply(page), reference)
    assert restore(native) == {"tokens": 9, "hasCache": True}
    tokens = reply(page)
    assert is_greedy(tokens, reference)

    page.evaluate("async () => void (window.state = await model.saveState())")
    calls = {
        "model.restoreState(new Blob([state.subarray(0, -1)]))": "bad-file: .*cut short.*Go on without it",
        "model.restoreState('state.bin')": "bad-argument: A state is",
        "model.embed('w1')": "unsupported: the model does not embed",
    }
    assert_fail(page, calls)
    (tmp_path / "web").write_bytes(bytes(page.evaluate("model.saveState().then((bytes) => [...bytes])")))
    _, has_cache, [again] = run(program, folder, context(), ("restore", 0, tmp_path / "web"), ("generate", 3, 0))
    assert has_cache is True and again["tokens"][:-3] == IDS + tokens and logprob_error(again, reference) < 0.02


def check_adapters(page, site, reference, tmp_path):
    adapted = random_adapter(reference, tmp_path / "peft")
    random_adapter(reference, tmp_path / "peft/checkpoint-1", seed=1)
    site.files["/a.gguf"] = write_llama_gguf(tmp_path / "a.gguf", adapted)
    pick_folder(page, tmp_path / "peft")
    page.evaluate("async () => void (window.peft = await model.loadAdapter(picked))")
    assert page.evaluate("async () => (window.gguf = await model.loadAdapter('/a.gguf')).gpuBytes") > 0
    strong, tokens = reply(page, "{adapter: gguf, strength: 2}"), reply(page, "{adapter: peft}")
    assert is_greedy(strong, with_strength(adapted, 2)) and not is_greedy(strong, adapted)
    assert is_greedy(tokens, adapted) and not is_greedy(tokens, reference)

    page.evaluate("async () => void (window.state = await model.saveState())")
    with page.expect_console_message(lambda line: "another adapter" in line.text):
        assert page.evaluate("model.restoreState(state)")["hasCache"] is False
    assert page.evaluate("model.restoreState(state, {adapter: peft})")["hasCache"] is True

    page.evaluate(
        "async (text) => { for await (const _ of model.generate(text, {adapter: peft, temperature: 0})) break; }",
        PROMPT,
    )
    page.evaluate("async () => { await peft.close(); await peft.close(); }")
    site.answers["/stalled.gguf"] = lambda to: (to.answer(b"GGUF", headers={"Content-Length": 9}), to.rfile.read(1))
    calls = {
        "model.generate('w1', {adapter: peft}).next()": "adapter has been closed",
        "model.generate('w1', {adapter: '/a.gguf'})": "this model's loadAdapter",
        "model.generate('w1', {adapter: gguf, strength: NaN}).next()": "bad-argument: the strength",
        "model.loadAdapter(new File(['text'], 'b.gguf'))": "bad-file: b.gguf.*PEFT folder",
        "model.loadAdapter('/stalled.gguf', {signal: AbortSignal.timeout(100)})": "TimeoutError",
    }
    assert_fail(page, calls)
    assert is_greedy(reply(page), reference) and reply(page, "{adapter: gguf}") == tokens


def test_saved_states_and_adapters(page, site, load, program, speaker, tmp_path):
    folder, reference = speaker
    info = load(folder, quant="none", batch=1, adapters=True)
    check_states(page, program, speaker, tmp_path)
    check_adapters(page, site, reference, tmp_path)

    # A page without adapters pays nothing, and a bad state or adapter has cast no doubt on the model's downloads.
    assert info["weightBytes"] < load(folder, quant="none", batch=1)["gpuBytes"] < info["gpuBytes"]
    assert site.requests["/speaker/config.json"] == 1
    assert_fail(page, {"model.loadAdapter('/a.gguf')": "adapters: true"})


def test_a_state_in_q8_is_the_native_librarys(page, load, program, speaker, tmp_path):
    folder, reference = speaker
    run(program, folder, context(kv="q8"), ("assign", 0, *IDS[:9]), ("save", 0, tmp_path / "native"))
    load(folder, quant="none", batch=1, kv="q8")
    state = list((tmp_path / "native").read_bytes())
    assert page.evaluate("(bytes) => model.restoreState(Uint8Array.from(bytes))", state)["hasCache"]
    assert is_greedy(reply(page), reference)
