"""Who is let in, the limits, and how the server ends."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from serve.servers import wait_for

SHORT = {"prompt": [1], "max_tokens": 2}
ENDLESS = {"prompt": [1], "max_tokens": 60000, "ignore_eos": True}


def test_host_and_origin(server):
    def status(**headers):
        return server.call("/v1/completions", SHORT, headers).status

    assert [status(Host=host) for host in ("localhost", "LOCALHOST:1", "[::1]:80", "127.0.0.1")] == [200] * 4
    assert {status(Host=host) for host in ("a.test", "localhost.a.test", "localhost:1@a.test", "[::1]x", "")} == {403}
    assert status(Origin="http://localhost:3000") == status(Origin="null") == 403
    assert [server.call(path).status for path in ("/x", "/v1/completions", "/health")] == [404, 405, 200]


def test_only_its_own_page_needs_no_allowed_origin(server):
    def status(host, origin):
        return server.call("/v1/models", None, {"Host": host, "Origin": origin}).status

    page = server.call("/")
    assert "<title>nibble" in page.text and "frame-ancestors 'none'" in page.getheader("Content-Security-Policy")
    assert server.call("/", headers={"Host": "a.test"}).status == 403
    assert server.call("/", headers={"Origin": "http://a.test"}).status == 403
    assert [status(host, f"http://{host}") for host in ("localhost:1", "127.0.0.1:1", "[::1]:1")] == [200] * 3
    for origin in ("http://localhost:2", "http://localhost", "https://localhost:1", "http://localhost:1.a.test"):
        assert status("localhost:1", origin) == 403
    assert status("a.test", "http://a.test") == 403


def test_a_key_and_an_allowed_page(launch):
    page = {"Origin": "https://b.test"}
    flags = ["--allow-origin", "https://a.test,https://b.test", "--allow-host", "c.test"]
    with launch(*flags, env={"NIBBLE_API_KEY": "sesame"}) as server:
        assert server.openai("sesame").models.list().data
        for key in ("sesam", "sesamesesame", "Sesame"):
            with pytest.raises(openai.AuthenticationError):
                server.openai(key).models.list()
        assert [server.call(path).status for path in ("/metrics", "/health", "/")] == [401, 200, 200]
        assert server.call("/health", headers={"Host": "c.test:80"}).status == 200
        assert server.call("/health", headers={"Origin": "https://b.test.d.test"}).status == 403
        assert server.call("/health", headers={"Host": "c.test", "Origin": "https://c.test"}).status == 200
        asked = server.call("/v1/models", None, page | {"Access-Control-Request-Headers": "authorization"}, "OPTIONS")
        assert (asked.status, asked.getheader("Access-Control-Allow-Headers")) == (204, "authorization")
        assert server.call("/v1/models", headers=page).getheader("Access-Control-Allow-Origin") == page["Origin"]
    assert "sesame" not in server.log.read_text()


def test_limits_and_hang_ups(launch):
    with launch("--parallel", 1, "--queue", 1, "--max-body", 1000, "--idle", 1, "--ctx", 65536) as server:
        for body in (b" " * 1001, b" " * 3_000_000, iter([b" " * 600] * 2)):
            assert server.call("/v1/completions", body).status == 413

        running = server.send("/v1/completions", ENDLESS | {"stream": True})
        assert running.getresponse().readline().startswith(b"data: ")
        running.close()
        server.wait_for(requests_running=0, hang_ups_total=1)

        running = server.send("/v1/completions", ENDLESS)
        server.wait_for(requests_running=1)
        for leaves in (True, False):
            waiting = server.send("/v1/completions", SHORT)
            server.wait_for(requests_waiting=1)
            refused = server.call("/v1/completions", SHORT)
            assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
            if leaves:
                waiting.close()
                server.wait_for(requests_waiting=0)
        # A silent client is dropped, but not those that meanwhile wait for the server.
        with socket.create_connection(("127.0.0.1", server.port), 60) as silent:
            silent.sendall(b"POST /v1/completions HTTP/1.1\r\n")
            assert silent.recv(1) == b""
        running.close()
        assert waiting.getresponse().status == 200
        server.wait_for(hang_ups_total=3, responses_total_429=2, responses_total_413=3)


def refuses_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) != 0


def test_sigterm_finishes_the_replies_and_a_second_ends_them(launch):
    with launch("--parallel", 2, "--ctx", 65536) as server, ThreadPoolExecutor() as pool:
        endless = pool.submit(server.call, "/v1/completions", ENDLESS)
        server.wait_for(requests_running=1)
        stream = server.send("/v1/completions", ENDLESS | {"max_tokens": 500, "stream": True}).getresponse()
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: refuses_connections(server))
        assert stream.read().endswith(b'"finish_reason":"length"}]}\n\ndata: [DONE]\n\n')
        assert not endless.done()
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_lost_device_fails_the_health_check(launch, build, tmp_path, is_busy):
    layer = {"name": "VK_LAYER_NIBBLE_faults", "type": "GLOBAL", "description": "", "implementation_version": "1"}
    layer |= {"library_path": str(build / "tests/libfaults_layer.so"), "api_version": "1.4.0"}
    (tmp_path / "faults.json").write_text(json.dumps({"file_format_version": "1.1.0", "layer": layer}))
    env = {"VK_INSTANCE_LAYERS": layer["name"], "VK_ADD_LAYER_PATH": str(tmp_path)}
    with launch("--ctx", 65536, env=env | {"NIBBLE_LOSE_DEVICE": str(tmp_path / "lost")}) as server:
        assert server.call("/health").status == 200
        stream = (
            server.openai().completions.create(model="", prompt="", stream=True, extra_body=ENDLESS)
            if is_busy
            else None
        )
        (tmp_path / "lost").touch()
        if is_busy:
            with pytest.raises(openai.APIError, match="lost"):
                list(stream)
        assert (server.call("/health").status, server.call("/v1/completions", SHORT).status) == (503, 503)
        assert server.metrics()["up"] == 0


def test_wrong_calls(fails, server, tiny):
    fails("in use", "serve", tiny, "--port", server.port)
    fails("less than one request's context", "serve", tiny, "--port", 0, "--cache", 100)
    fails("--port", "serve", tiny, "--port", 65536, status=2)
    fails("key is empty", "serve", tiny, "--api-key", "", status=2)
