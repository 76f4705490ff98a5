"""A model hub on loopback that serves one model, records what it is asked, and fails on request."""

import hashlib
import json
import re
import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPO = "owner/model"
LARGEST_IN_GIT = 1000


@dataclass
class Request:
    method: str
    path: str
    headers: dict

    @property
    def file(self):
        return self.path.rsplit("/", 1)[1]


def etag_of(content):
    """As on the hub, where Git holds the small files."""
    if len(content) > LARGEST_IN_GIT:
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class MockHub(ThreadingHTTPServer):
    def __init__(self, files, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = files
        self.commit = "a" * 40
        self.branch = "main"
        self.lists_sizes = True
        self.honours_ranges = True
        self.sent = Counter()  # bytes, by file
        self.listed_commit = None  # what the API reports, if it differs
        self.explains_404 = True  # some mirrors do not
        self.storage = None  # a MockHub to redirect large files to
        self.token = None  # if set, it is required
        self.headers = {}  # replace those that describe a file
        self.faults = {}  # (method, file) to a list of functions, each of which answers one request
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def downloads(self):
        return [r.file for r in self.requests if r.method == "GET" and "/api/" not in r.path]

    def ranges(self, file):
        return [r.headers.get("Range") for r in self.requests if (r.method, r.file) == ("GET", file)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=None, cut_after=None):
        """A header whose value is None is left out."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent[unquote(self.path).rsplit("/", 1)[1]] += len(body[:cut_after])
            self.wfile.write(body[:cut_after])
        self.close_connection = cut_after is not None

    def send_file(self, cut_after=None):
        headers = {"X-Repo-Commit": self.server.commit, "ETag": f'W/"{etag_of(self.content)}"'} | self.server.headers
        if "Range" not in self.headers or not self.server.honours_ranges:
            return self.reply(200, self.content, headers, cut_after)
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"]).groups()
        start, size = int(first), len(self.content)
        end = int(last) + 1 if last else size
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.reply(206, self.content[start:end], headers, cut_after)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        request = Request(self.command, path, dict(self.headers))
        hub.requests.append(request)
        match = re.fullmatch(f"/{REPO}/resolve/(?:{hub.branch}|{hub.commit})/(.*)", path)
        self.content = hub.files.get(match[1]) if match else None
        if faults := hub.faults.get((self.command, request.file)):
            faults.pop(0)(self)
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401, b"no")
        elif re.fullmatch(f"/api/models/{REPO}(/revision/({hub.branch}|{hub.commit}))?", path):
            commit = hub.commit if "revision" in path else hub.listed_commit or hub.commit
            has_sizes = hub.lists_sizes and self.path.endswith("?blobs=true")
            files = [{"rfilename": f} | ({"size": len(hub.files[f])} if has_sizes else {}) for f in hub.files]
            listing = {"id": REPO, "sha": commit, "siblings": files}
            self.reply(200, json.dumps(listing).encode())
        elif self.content is None:
            explained = {"X-Repo-Commit": hub.commit, "X-Error-Code": "EntryNotFound"}
            self.reply(404, b"no", explained if match and hub.explains_404 else {})
        elif hub.storage and len(self.content) > LARGEST_IN_GIT:
            described = {"X-Linked-Etag": f'"{etag_of(self.content)}"', "X-Linked-Size": len(self.content)}
            self.reply(
                302, b"moved", described | {"X-Repo-Commit": hub.commit, "Location": hub.storage.url + quote(path)}
            )
        else:
            self.send_file()

    do_HEAD = do_GET
