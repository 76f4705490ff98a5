"""Many requests at once, on one server and on two behind HAProxy."""

import contextlib
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from serve.servers import Endpoint, wait_for


def prompts(count):
    """Half of them start alike."""
    rng = np.random.default_rng(0)
    return [[*range(100 * (i % 2)), *rng.integers(0, 704, 3 + 5 * i).tolist()] for i in range(count)]


@pytest.mark.parametrize("cache", [4096, 256], ids=["roomy", "crowded"])
def test_sixteen_at_once_equal_each_alone(launch, bare, reference, cache):
    def ask(prompt):
        reply = server.post(prompt=prompt, max_tokens=70, temperature=0, frequency_penalty=1)
        return list(map(int, reply["choices"][0]["text"].split()))

    with launch("--ctx", 256, "--cache", cache, "--batch", 64, model=bare) as server, ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, prompts(16)))
        metrics = server.metrics()
        alone = list(map(ask, prompts(16)))
    assert metrics["cached_tokens_total"] > 0 and (metrics["preemptions_total"] > 0) == (cache == 256)
    for prompt, ours, own in zip(prompts(16), together, alone, strict=True):
        scores = reference(prompt + ours)[len(prompt) - 1 : -1]
        scores[1:] -= np.eye(704)[ours[:-1]].cumsum(0)
        assert (scores.max(1) - scores[range(70), ours]).max() < 0.1
        best = np.sort(scores)
        first_tie = [*np.flatnonzero(best[:, -1] - best[:, -2] < 0.1), 70][0]
        assert ours[:first_tie] == own[:first_tie]


def test_a_stream_flows_beside_a_long_prompt(launch, bare):
    with launch("--ctx", 65536, "--batch", 64, model=bare) as server:
        stream = server.send("/v1/completions", {"prompt": [1], "max_tokens": 60000})
        server.wait_for(requests_running=1)
        with ThreadPoolExecutor() as pool:
            long = pool.submit(server.post, prompt=[2] * 4000, max_tokens=1)
            seen = set()
            while not long.done():
                metrics = server.metrics()
                seen |= {metrics["generated_tokens_total"]} if metrics["requests_running"] == 2 else set()
        stream.close()
    assert long.result()["usage"]["prompt_tokens"] == 4000 and max(seen) - min(seen) >= 10


def test_every_request_moves_on_when_streams_fill_the_batch(launch, bare):
    """A stream's headers come with its first token, and these streams would run for far longer than the test."""
    endless = {"prompt": [1, 2, 3, 4, 5], "max_tokens": -1, "stream": True}
    with launch("--parallel", 8, "--batch", 4, "--ctx", 65536, model=bare) as server, contextlib.ExitStack() as stack:
        streams = []
        for _ in range(7):
            connection = stack.enter_context(contextlib.closing(server.send("/v1/completions", endless)))
            connection.sock.settimeout(60)
            streams.append(connection.getresponse())
        assert server.post(prompt=list(range(40)), max_tokens=5)["usage"]["completion_tokens"] == 5
        for stream in streams:
            assert all(stream.readline().startswith(b"data: {") and stream.readline() for _ in range(20))
        assert server.metrics()["requests_running"] == len(streams)


def mixed_request(server, number):
    rng = random.Random(number)
    words = " ".join(rng.choices(["the", "quick", "naïve", "你好", "</s>"], k=rng.choice([1, 5, 20])))
    path, body = rng.choice(
        [
            ("/v1/completions", {"prompt": words}),
            ("/v1/chat/completions", {"messages": [{"role": "user", "content": words}]}),
        ]
    )
    body |= {"max_tokens": rng.randint(1, 4), "stream": rng.random() < 0.5, "stop": ["e", "qu"], "seed": number}
    if rng.random() < 0.2:
        body["logprobs"] = 3 if "prompt" in body else True
    kind, text = rng.random(), bytearray(json.dumps(body).encode())
    if kind < 0.1:
        connection = server.send(path, body | {"max_tokens": 200, "ignore_eos": True, "stop": None})
        time.sleep(rng.random() / 100)
        return connection.close()
    if kind < 0.15:
        return server.send(path, bytes(text[:-5]), {"Content-Length": len(text)}).close()
    if kind < 0.5:
        at = rng.randrange(len(text))
        text[at : at + rng.randint(0, 3)] = rng.choice([rng.randbytes(2), b'"', b"[", b"1e999", b"-", b"null", b""])
    response = server.call(path, bytes(text))
    if response.status != 200:
        assert response.status == 400 and kind < 0.5 and json.loads(response.text)["error"]["message"]
    elif response.getheader("Content-Type") == "text/event-stream":
        *events, done, _ = [event.removeprefix("data: ") for event in response.text.split("\n\n")]
        assert done == "[DONE]" and [json.loads(event) for event in events][-1]["choices"][0]["finish_reason"]
    else:
        assert json.loads(response.text)["choices"][0]["finish_reason"]
    return response.status


@pytest.mark.threads
def test_2000_mixed_requests(launch, is_sanitized):
    def resident_megabytes():
        return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def open_files():
        server.wait_for(requests_running=0, requests_waiting=0)
        time.sleep(0.3)
        files = Path(f"/proc/{server.process.pid}/fd").iterdir()
        return sum("nvidia" not in str(file.resolve()) for file in files)  # the driver opens its own as it compiles

    # A leak shows in every round. A rare shape of step, whose pipelines the driver keeps, shows in the one where timing
    # first brings it about. Sanitizers hold on to freed memory, and report leaks themselves.
    def has_settled(memory):
        return is_sanitized or any(after - before < 2 for before, after in itertools.pairwise(memory))

    flags = ["--ctx", 256, "--parallel", 4, "--batch", 4, "--no-subgroups"]
    with launch(*flags, env={"VK_INSTANCE_LAYERS": ""}) as server, ThreadPoolExecutor(12) as pool:
        statuses, files, memory = [], set(), []
        while len(statuses) < 2000 or not has_settled(memory):
            assert len(statuses) < 10000, memory
            statuses += pool.map(mixed_request, [server] * 500, range(len(statuses), len(statuses) + 500))
            files.add(open_files())
            memory.append(resident_megabytes())
        assert len(files) == 1
    assert statuses.count(200) > 1000 and statuses.count(400) > 400


@contextlib.contextmanager
def haproxy(one, two):
    root = os.environ.get("NIBBLE_HAPROXY")
    program = f"{root}/usr/sbin/haproxy" if root else shutil.which("haproxy")
    if not program and "CI" not in os.environ:
        pytest.skip("needs HAProxy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        env = {"NIBBLE_BIND": f"fd@{listener.fileno()}", "NIBBLE_ONE": f"127.0.0.1:{one.port}"}
        env |= {
            "NIBBLE_TWO": f"127.0.0.1:{two.port}",
            "LD_LIBRARY_PATH": ":".join(map(str, Path(root).glob("usr/lib/*-linux-gnu"))) if root else "",
        }
        command = [program, "-db", "-n", "200", "-f", Path(__file__).parents[2] / "deploy/haproxy.cfg"]
        with subprocess.Popen(command, env=env, pass_fds=[listener.fileno()]) as process:
            try:
                time.sleep(0.5)
                assert process.poll() is None
                yield Endpoint(listener.getsockname()[1])
            finally:
                process.kill()


def converse(connection, number, turns):
    """Each turn after the first has to find its prefix."""
    messages = [{"role": "system", "content": "be brief"}][: number % 2]
    messages += [{"role": "user", "content": f"{number} " + "naïve " * 30}]
    for turn in range(turns):
        connection.request("POST", "/v1/chat/completions", json.dumps({"messages": messages, "max_tokens": 5}))
        response = connection.getresponse()
        assert response.status == 200, response.read()
        usage = json.load(response)["usage"]
        assert turn == 0 or usage["prompt_tokens_details"]["cached_tokens"] >= 32
        messages += [{"role": "assistant", "content": "yes"}, {"role": "user", "content": f"and {turn}?"}]


@pytest.mark.long
def test_two_replicas_and_one_is_killed(launch):
    def talk(numbers, turns=1):
        # One connection, as clients keep. On a new one a turn can arrive while HAProxy still counts the last as load.
        with contextlib.closing(front.connect()) as connection:
            for number in numbers:
                converse(connection, number, turns)

    with launch("--ctx", 65536, status=-9) as one, launch("--ctx", 65536) as two, haproxy(one, two) as front:
        talk(range(12), 3)
        assert min(replica.metrics()["first_token_seconds_count"] for replica in (one, two)) >= 6

        leaving = front.send("/v1/completions", {"prompt": [1], "max_tokens": 60000, "ignore_eos": True})
        wait_for(lambda: one.metrics()["requests_running"] + two.metrics()["requests_running"])
        leaving.close()
        wait_for(lambda: one.metrics()["hang_ups_total"] + two.metrics()["hang_ups_total"])

        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(talk, [[number] for number in range(100, 160)])
            wait_for(lambda: one.metrics()["requests_running"])
            one.process.kill()
            assert len(list(replies)) == 60
