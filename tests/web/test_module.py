"""The module's models: tokens against `tokenizers`, text against transformers, and the package itself."""

import gzip
import json
import re

import numpy as np
import pytest
from formats.families import random_model
from formats.tiny_models import Tiny, reference_logits, reference_model, write_folder
from text.encoder_samples import unigram, wordpiece
from text.text_samples import BYTE_LEVEL, SENTENCEPIECE, SPECIAL, texts, train
from tokenizers import Tokenizer, normalizers

pytestmark = [pytest.mark.long, pytest.mark.runs_programs]


def test_the_package_is_small_and_typed(site_folder):
    folder = site_folder / "nibble"
    assert sum(len(gzip.compress(file.read_bytes())) for file in [*folder.glob("*.js"), folder / "nibble.wasm"]) < 1e6
    entry = json.loads((folder / "package.json").read_text())["exports"]["."]
    assert "AsyncGenerator<Piece" in (folder / entry["types"]).read_text() and (folder / entry["default"]).exists()


def test_the_module_provides_all_that_the_engine_imports(page):
    """The linker cannot tell, and a missing function fails only when some model's files lead to it."""
    missing = page.evaluate("""async () => {
        const hosts = ["wasm", "host_gpu", "host_files", "host_json", "host_text"];
        const modules = Object.assign({}, ...await Promise.all(hosts.map((name) => import(`/nibble/${name}.js`))));
        const wasm = new modules.Wasm();
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        const provided = {
            ...new modules.GpuHost(wasm, device, false).imports(),
            ...modules.fileImports(wasm, new Map()), ...modules.jsonImports(wasm), ...modules.textImports(wasm),
        };
        const imports = WebAssembly.Module.imports(await WebAssembly.compileStreaming(fetch("/nibble/nibble.wasm")));
        return imports.map(({name}) => name).filter((name) => name.startsWith("nib_") && !provided[name]);
    }""")
    assert missing == []


def test_token_ids_equal_tokenizers(page, load, tmp_path):
    encoders = {"wordpiece": wordpiece, "unigram": unigram}
    for style in [*BYTE_LEVEL, *SENTENCEPIECE, *encoders]:
        reference = encoders[style]() if style in encoders else train(style, size=600)
        if style == "gpt-2":
            reference.normalizer = normalizers.NFKC()
        tiny = Tiny(layers=1, width=32, ffn=32, heads=1, kv_heads=1, vocabulary=2000)
        folder = write_folder(tmp_path / style, tiny)
        reference.save(str(folder / "tokenizer.json"))
        load(folder)
        samples = texts(style, 200, ["ﬁ\u0301", "ｶﾞ", "🇯🇵" * 9] if style in encoders else SPECIAL)
        reference.encode_special_tokens = True
        ours = page.evaluate(
            "(texts) => Promise.all(texts.map(async (text) => [...await model.tokenize(text)]))", samples
        )
        for text, ids in zip(samples, ours, strict=True):
            assert ids == reference.encode(text).ids, (style, ascii(text))


def assert_greedy(reference, prompt, tokens, slack):
    logits = reference_logits(reference, prompt + tokens)[len(prompt) - 1 : -1]
    assert len(tokens) and (logits.max(1) - logits[range(len(tokens)), tokens] <= slack).all()


GENERATE = """async ([prompt, options]) => {
    const pieces = await Array.fromAsync(model.generate(prompt, options));
    return [[...await model.tokenize(prompt)], pieces];
}"""


def test_default_limits_and_no_features(page, load, model, real_model):
    assert load(model, baseline=True)["wasmBytes"] < 256 << 20
    prompt, pieces = page.evaluate(GENERATE, ["Once upon a time " * 5, {"temperature": 0, "maxTokens": 12}])
    tokens = [piece["token"] for piece in pieces[:-1]]
    assert len(tokens) == 12 and pieces[-1]["ending"] == "limit"
    assert_greedy(reference_model(model), prompt, tokens, 0.1)
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    assert "".join(piece["text"] for piece in pieces) == tokenizer.decode(tokens)


def test_head_norms_and_windows(page, load, tmp_path):
    """Gemma has the shaders that the other tests do not reach, and Chromium's compiler is stricter than wgpu's."""
    reference = random_model("gemma3_text", head_dim=16, sliding_window=3, num_hidden_layers=1, vocab_size=400)
    reference.save_pretrained(tmp_path / "gemma")
    train("gpt-2", size=300).save(str(tmp_path / "gemma/tokenizer.json"))
    load(tmp_path / "gemma", quant="none")
    prompt, pieces = page.evaluate(GENERATE, ["a", {"temperature": 0, "maxTokens": 6}])
    assert_greedy(reference.double(), prompt, [piece["token"] for piece in pieces[:-1]], 0.1)


def test_sampling_and_cancelling(page, load, model):
    load(model)
    results = page.evaluate("""async () => {
        const draw = (seed) =>
            Array.fromAsync(model.generate("a", {seed, maxTokens: 6, temperature: 2}), (p) => p.token);
        const failure = (promise) => promise.then(() => "", (error) => `${error.name}: ${error.message}`);
        const first = await draw(1);
        for await (const _ of model.generate("a")) break;
        const stop = new AbortController();
        const stopped = model.generate("a", {signal: stop.signal});
        await stopped.next();
        stop.abort();
        const aborted = await failure(stopped.next());
        const draws = [first, await draw(1), await draw(2)];
        const wrong = await failure(model.generate("a", {topK: -1}).next());
        const cut = failure(Array.fromAsync(model.generate("a")));
        model.close();
        const never = await failure(nibble.Model.load("any.gguf", {signal: AbortSignal.abort()}));
        return {draws, aborted, wrong, closed: await cut, never};
    }""")
    first, again, other = map(np.array, results["draws"])
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert results["aborted"].startswith("AbortError") and results["never"].startswith("AbortError")
    assert "topK is -1" in results["wrong"] and "has been closed" in results["closed"]


def test_a_shader_that_does_not_compile_gives_way_to_the_baseline(page, load, model):
    warnings = []
    page.on("console", lambda line: warnings.append(line.text))
    load(model)
    page.workers[0].evaluate("""() => {
        const create = GPUDevice.prototype.createComputePipelineAsync;
        GPUDevice.prototype.createComputePipelineAsync = async function (descriptor) {
            if (this.features.has("subgroups")) throw new Error("a planted fault");
            return create.call(this, descriptor);
        };
    }""")
    prompt, pieces = page.evaluate(GENERATE, ["a", {"temperature": 0, "maxTokens": 3}])
    assert_greedy(reference_model(model), prompt, [piece["token"] for piece in pieces[:-1]], 0.1)
    assert any("without optional features" in line and "a planted fault" in line for line in warnings)


def test_wrong_calls_and_a_bad_file_among_good_ones(page, site, load, model, tmp_path):
    load(model)
    failures = page.evaluate("""async () => {
        const calls = [
            () => model.generate({role: "user", content: "Hi"}),
            () => model.tokenize([null]),
            () => model.generate("a", {max_tokens: 1}),
            () => nibble.Model.load(["a/config.json", "b/config.json"]),
            () => nibble.Model.load(),
        ];
        const failure = async (call) => { try { await call(); } catch (e) { return `${e.code} ${e.message}`; } };
        return Promise.all(calls.map(failure));
    }""")
    words = ["array of messages", "Message 0", "no option max_tokens", "called config.json", "an address"]
    assert all(re.match(f"bad-argument .*{word}", text) for word, text in zip(words, failures, strict=True)), failures
    assert page.evaluate("model.tokenize(new Proxy([{role: 'user', content: 'Hi'}], {})).then((ids) => ids.length)")

    folder = write_folder(tmp_path / "m", Tiny(layers=1))
    (folder / "config.json").write_text("<html>")
    for _ in range(2):
        with pytest.raises(Exception, match="config.json"):
            load(folder)
    assert site.requests["/m/config.json"] == 2 and site.requests["/m/model.safetensors"] == 1
