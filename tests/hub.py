"""A stand-in for the Hub on a loopback port, for the real clients to talk to."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

COMMIT = "a" * 40


def answer(repos, path):
    """The status, body and error code. A repository is a dict of files, or "gated"."""
    path = path.removeprefix("/api").removeprefix("/models").removeprefix("/")
    name = next((name for name in repos if f"{path}/".startswith(f"{name}/")), None)
    if name is None:
        return 401, b"", "RepoNotFound"
    if (files := repos[name]) == "gated":
        return 401, b"", "GatedRepo"
    rest = path.removeprefix(name)
    if found := re.fullmatch("/resolve/[^/]+/(.*)", rest):
        return (200, files[found[1]], None) if found[1] in files else (404, b"", "EntryNotFound")
    if re.fullmatch("/tree/[^/]+/.+", rest):
        return 404, b"", "EntryNotFound"
    listing = [{"type": "file", "path": k, "size": len(v), "oid": COMMIT} for k, v in files.items()]
    facts = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]}
    listed = rest.startswith(("/tree", "/paths-info"))
    return 200, json.dumps(listing if listed else facts).encode(), None


@contextmanager
def hub(repos):
    """Yields the environment that points a new process at it, with an empty cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, code = answer(repos, unquote(urlparse(self.path).path))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            if code:
                self.send_header("X-Error-Code", code)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        home = Path("hub-home").resolve()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(home),
                "HF_HUB_CACHE": str(home / "hub"),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                # Else datasets tells another host of each download.
                "HF_UPDATE_DOWNLOAD_COUNTS": "0",
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.shutdown()
