"""Debian's Firefox, which Playwright cannot drive, over WebDriver BiDi."""

import base64
import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

OFFLINE = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        reply = json.loads(self._socket.recv(timeout=60))
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url, viewport):
        self._call("browsingContext.setViewport", context=self._context, viewport=viewport)
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        script = {"expression": f"JSON.stringify({expression})", "awaitPromise": False}
        found = self._call("script.evaluate", target={"context": self._context}, **script)
        return json.loads(found["result"]["value"])

    def pdf(self):
        a4 = {"width": 21.0, "height": 29.7}
        printed = self._call("browsingContext.print", context=self._context, page=a4)
        return base64.b64decode(printed["data"])


@contextmanager
def firefox_tab(program, profile):
    settings = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in OFFLINE.items())
    (profile / "user.js").write_text("".join(settings))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(m[0] for line in process.stderr if (m := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
