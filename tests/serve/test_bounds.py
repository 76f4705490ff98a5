"""Bounds on the memory and the time that clients can take."""

import contextlib
import http.client
import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serve.servers import wait_for

CHAT = "/v1/chat/completions"
SHORT = {"prompt": [1], "max_tokens": 2}
LARGE = (4 << 20) - 100  # a text that just fits the default --max-body
HEADERS = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), 60)


def response_of(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def drip(connection):
    """Sends bytes more often than --idle asks, until the server answers or hangs up."""
    with contextlib.suppress(ConnectionError):
        for _ in range(150):
            connection.sendall(b"a")
            if select.select([connection], [], [], 0.2)[0]:
                return
        pytest.fail("the server never gave up")


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1000


def test_prompts_that_are_far_too_long_take_little_memory(launch, is_sanitized):
    texts = ["a" * LARGE, "ab " * (LARGE // 3), "你" * (LARGE // 3), " " * LARGE]
    asked = [(CHAT, {"messages": [{"role": "user", "content": text}]}) for text in texts]
    asked += [("/v1/completions", {"prompt": text}) for text in texts]
    with launch("--parallel", 1, "--queue", 0) as server, ThreadPoolExecutor(len(asked)) as pool:
        before = peak_megabytes(server)
        responses = [
            pool.submit(server.call, path, json.dumps(body, ensure_ascii=False).encode()) for path, body in asked
        ]
        assert {json.loads(r.result().text)["error"]["code"] for r in responses} == {"context_length_exceeded"}
        assert is_sanitized or peak_megabytes(server) - before < 128  # a sanitizer holds on to freed memory
        server.post(**SHORT)


def test_large_bodies_share_a_budget(server):
    """Sixteen of the largest fill it. Small ones still pass, and a client that leaves gives its part back."""
    whole = json.dumps(SHORT).encode().ljust(LARGE)
    with contextlib.ExitStack() as stack:
        # It may take more, since the server reads them in its own time and refuses those that do not fit.
        for count in range(1, 41):
            stack.enter_context(connect(server)).sendall(HEADERS % LARGE + whole[:-1])
            if count >= 15 and server.call("/v1/completions", whole).status == 429:
                break
        assert 16 <= count < 40
        server.post(**SHORT)
    wait_for(lambda: server.call("/v1/completions", whole).status == 200)
    assert {server.call("/v1/completions", whole).status for _ in range(17)} == {200}


def test_a_request_has_a_deadline(launch):
    with launch("--idle", 1) as server, connect(server) as in_headers, connect(server) as in_body:
        in_headers.sendall(b"POST /v1/completions HTTP/1.1\r\nUser-Agent: ")
        in_body.sendall(HEADERS % 1000)
        with ThreadPoolExecutor() as pool:
            list(pool.map(drip, [in_headers, in_body]))
        status, body = response_of(in_body)
        assert status == 408 and "--deadline" in body["error"]["message"]
        server.wait_for(responses_total_408=1)


def test_sigterm_waits_for_no_slow_client(launch):
    """One client sends a byte at a time, and another reads nothing of a reply that is larger than the sockets hold."""
    wordy = json.dumps(SHORT | {"max_tokens": 60000, "ignore_eos": True, "logprobs": 20, "stream": True}).encode()
    flags = ["--idle", 0, "--deadline", 3, "--ctx", 65536]
    with launch(*flags) as server, socket.socket() as deaf, connect(server) as upload:
        # Both make the sockets hold little, so that they are soon full.
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        deaf.connect(("127.0.0.1", server.port))
        deaf.sendall(HEADERS % len(wordy) + wordy)
        server.wait_for(first_token_seconds_count=1)
        upload.sendall(HEADERS.replace(b"Host", b"Expect: 100-continue\r\nHost") % 1000)
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        drip(upload)
        assert response_of(upload)[0] == 408
        assert server.process.wait(120) == 0
