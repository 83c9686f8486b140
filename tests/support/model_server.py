"""A scripted model behind a real OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ModelServer:
    """Answers chat completions with `replies`: a list, whose last item repeats, or a function of the messages.

    Set `delay` (seconds), `status` and `finish_reason` at any time. `requests` holds each JSON body, and `headers`
    each request's headers under lower-case names.
    """

    def __init__(self, replies, *, delay=0.0, status=200):
        self.replies = replies
        self.delay = delay
        self.status = status
        self.finish_reason = "stop"
        self.requests = []
        self.headers = []
        self._answered = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
        if path != "/v1/chat/completions":
            return 404, {"error": {"message": f"no route {path}"}}
        self._closing.wait(self.delay)
        if self.status != 200:
            return self.status, {"error": {"message": f"scripted status {self.status}", "type": "scripted"}}
        reply = self._reply(body["messages"])
        asked, answered = len(json.dumps(body["messages"])) // 4, len(reply) // 4
        message = {"role": "assistant", "content": reply}
        return 200, {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": self.finish_reason}],
            "usage": {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered},
        }

    def _reply(self, messages):
        if callable(self.replies):
            return self.replies(messages)
        with self._lock:
            self._answered += 1
            return self.replies[min(self._answered, len(self.replies)) - 1]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.model.answer(self.path, body, self.headers)
        data = json.dumps(answer).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", "1")  # The SDKs obey it, which keeps their retries quick.
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # The client gave up, as it does in tests of timeouts and kills.

    def log_message(self, *_):
        pass
