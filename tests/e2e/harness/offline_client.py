"""Runs a real agent against a scripted model. Start it in a new network namespace.

Its arguments are the model's tool calls, as JSON, and then the agent's command line.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

MODEL_PORT = 8000
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def anthropic(call: Any, call_id: str) -> list[Any]:
    message = {"id": f"msg_{call_id}", "role": "assistant", "model": "scripted", "content": []}
    usage = {"input_tokens": 1, "output_tokens": 1}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def openai(call: Any, call_id: str) -> list[Any]:
    item: Any = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if call:
        item = {**call, "type": "function_call", "call_id": call_id, "arguments": json.dumps(call["input"])}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    ]


def chat(call: Any, call_id: str) -> list[Any]:
    delta: Any = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["input"])}
        asked = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [asked]}
    end: Any = {"delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    chunk = {"id": call_id, "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return [{**chunk, "choices": [{"index": 0, **choice}]} for choice in ({"delta": delta}, end)]


def google(call: Any, call_id: str) -> list[Any]:
    part = {"functionCall": {"name": call["name"], "args": call["input"]}} if call else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def frame(event: Any) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def main() -> int:
    calls = json.loads(sys.argv[1])

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            # Side requests, such as for a title, offer no tools.
            call = calls.pop(0) if calls and request.get("tools") else None
            dialects = {"/messages": anthropic, "/models/": google, "/chat/": chat, "": openai}
            answer = next(dialect for mark, dialect in dialects.items() if mark in self.path)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(map(frame, answer(call, f"call_{len(calls)}"))).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    Thread(target=ThreadingHTTPServer(("127.0.0.1", MODEL_PORT), Model).serve_forever, daemon=True).start()
    return subprocess.run(sys.argv[2:], stdin=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    sys.exit(main())
