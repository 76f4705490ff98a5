"""Starting `nibble serve`, and talking to it."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return result


class Endpoint:
    def __init__(self, port):
        self.port = port

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def send(self, path, body=None, headers=None, method=None):
        connection = self.connect()
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        return connection

    def call(self, *args, **how):
        """The response, with its body as `text`."""
        with contextlib.closing(self.send(*args, **how)) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def post(self, path="/v1/completions", **body):
        response = self.call(path, body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def metrics(self):
        families = text_string_to_metric_families(self.call("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {"_".join([s.name.removeprefix("nibble_"), *s.labels.values()]): s.value for s in samples}

    def processor_seconds(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def wait_for(self, **wanted):
        wait_for(lambda: self.metrics().items() >= wanted.items())

    def openai(self, key="none"):
        import httpx
        import openai

        direct = httpx.Client(trust_env=False)
        return openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1", api_key=key, max_retries=0, http_client=direct
        )

    def anthropic(self, key="none"):
        import anthropic

        direct = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(
            base_url=f"http://127.0.0.1:{self.port}", api_key=key, max_retries=0, http_client=direct
        )


class Server(Endpoint):
    def __init__(self, command, log, env):
        self.log = log
        with open(log, "wb") as out:
            self.process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=out, env=os.environ | env)
        wait_for(lambda: "Serving on" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        super().__init__(int(re.search(r"http://127.0.0.1:(\d+)/v1", log.read_text())[1]))

    def stop(self, status=0):
        self.process.terminate()
        assert self.process.wait(120) == status, self.log.read_text()
        assert not re.search("Sanitizer|runtime error|Validation", self.log.read_text()), self.log.read_text()
