"""/v1/embeddings and /v1/rerank."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from accuracy import assert_matches
from formats import encoders
from formats.encoders import LIMIT, random_texts, spelled
from serve.servers import wait_for

TEXTS = random_texts([30, 40, 25, 60, 33])
[TOO_LONG] = random_texts([LIMIT + 1])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, embedder, scorer = tmp_path_factory.mktemp("sides"), encoders.make("bert"), encoders.make("bert's scores")
    paths = embedder.save(folder / "embedder"), scorer.save(folder / "scorer")
    return SimpleNamespace(embedder=embedder, scorer=scorer, paths=paths)


@pytest.fixture(scope="module")
def server(launch, models):
    with launch("--ctx", 64, "--embed", models.paths[0], "--rerank", models.paths[1]) as running:
        yield running


@pytest.mark.parametrize("form", [{}, {"encoding_format": "float"}, {"dimensions": 10}])
def test_openais_client_gets_embeddings(server, models, form):
    """It asks for base64 unless it is told otherwise."""
    answer = server.openai().embeddings.create(model="any", input=[*map(spelled, TEXTS)], **form)
    expected = np.array([models.embedder.expected(ids) for ids in TEXTS])[:, : form.get("dimensions")]
    assert_matches([item.embedding for item in answer.data], expected / np.linalg.norm(expected, axis=1, keepdims=True))
    assert [item.index for item in answer.data] == [0, 1, 2, 3, 4] and answer.model == "embedder"
    assert answer.usage.prompt_tokens == sum(map(len, TEXTS))


def test_every_form_of_input(server, models):
    for given in spelled(TEXTS[0]), TEXTS[0], TEXTS[:1]:
        [item] = server.post("/v1/embeddings", input=given)["data"]
        assert_matches(item["embedding"], models.embedder.expected(TEXTS[0]))
    [item] = server.post("/v1/embeddings", input=spelled(TOO_LONG), truncate=True, prompt_name="query")["data"]
    assert_matches(item["embedding"], models.embedder.expected([0, 5, 6, *TOO_LONG[1 : LIMIT - 3], 2]))


def test_documents_are_ranked(server, models):
    query, documents = TEXTS[0], [*map(spelled, TEXTS[1:])]
    answer = server.post(
        "/v1/rerank", query=spelled(query), documents=[{"text": documents[0]}, *documents[1:]], top_n=3
    )
    scores = 1 / (1 + np.exp([-models.scorer.expected(query + ids[1:], len(query))[0] for ids in TEXTS[1:]]))
    assert [result["index"] for result in answer["results"]] == np.argsort(-scores)[:3].tolist()
    for result in answer["results"]:
        assert abs(result["relevance_score"] - scores[result["index"]]) < 2e-3
        assert result["document"] == {"text": documents[result["index"]]}


@pytest.mark.parametrize(
    "path, body, words",
    [
        ("embeddings", {"input": ["w1", spelled(TOO_LONG)]}, f"input[1]: the text has {LIMIT + 1} tokens"),
        ("embeddings", {"input": []}, "from 1 to 2048"),
        ("embeddings", {"input": ["w1"] * 2049}, "from 1 to 2048"),
        ("embeddings", {}, "needs to be a string"),
        ("embeddings", {"input": [[1, -1]]}, "needs to be a string"),
        ("embeddings", {"input": [101]}, "outside the model's vocabulary"),
        ("embeddings", {"input": "w1", "dimensions": 65}, "dimensions"),
        ("embeddings", {"input": "w1", "encoding_format": "int8"}, "float or base64"),
        ("rerank", {"documents": ["w1"]}, "'query'"),
        ("rerank", {"query": "w1 " * 9999, "documents": ["w1"], "truncate": True}, "'query' has 29997 bytes"),
        ("rerank", {"query": "w1", "documents": ["w1", 2]}, "documents[1]"),
    ],
)
def test_refusals(server, path, body, words):
    response = server.call(f"/v1/{path}", body)
    assert response.status == 400 and words in json.loads(response.text)["error"]["message"]


@pytest.mark.threads
def test_requests_side_by_side_get_their_own(server, models):
    """Beside generation, and beside requests that are refused half way."""

    def ask(i):
        if i % 7 == 0:
            return server.post(prompt=[1, 2], max_tokens=2)["usage"]["completion_tokens"] <= 2
        response = server.call("/v1/embeddings", {"input": [TEXTS[i % 5], TOO_LONG][: 1 + (i % 4 == 0)]})
        if i % 4 == 0:
            return response.status == 400
        return np.dot(json.loads(response.text)["data"][0]["embedding"], expected[i % 5]) > 0.9999

    expected = [models.embedder.expected(ids) for ids in TEXTS]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(ask, range(40)))
    assert [model.id for model in server.openai().models.list()] == ["model", "embedder", "scorer"]
    assert server.openai().models.retrieve("scorer").id == "scorer"


def test_an_embedding_model_alone(launch, models):
    with launch(model=models.paths[0]) as alone:
        assert len(alone.post("/v1/embeddings", input=spelled(TEXTS[0]))["data"][0]["embedding"]) == 64
        assert alone.call("/health").status == 200 and alone.metrics()
        assert "does not generate" in alone.call("/v1/completions", {"prompt": "w1"}).text
        assert "see --rerank" in alone.call("/v1/rerank", {"query": "w1", "documents": ["w1"]}).text


@pytest.mark.of_host
def test_a_second_signal_ends_a_long_request(launch, models, has_gpu):
    """A real GPU may have finished it by then."""
    with launch(model=models.paths[0]) as alone:
        idle = alone.processor_seconds()
        with closing(alone.send("/v1/embeddings", {"input": [spelled(TOO_LONG)] * 2048, "truncate": True})):
            wait_for(lambda: has_gpu or alone.processor_seconds() > idle + 1)  # until it has read the request
            assert alone.call("/health").status == 200
            alone.process.terminate()
            wait_for(lambda: "Finishing" in alone.log.read_text() or alone.process.poll() is not None)
            alone.stop()
        assert has_gpu or "the server was stopped" in alone.log.read_text()
