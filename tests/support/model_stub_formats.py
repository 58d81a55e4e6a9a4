"""The wire formats of the model stub. Each reads a request, and writes an answer as events."""

import json
import uuid
from dataclasses import dataclass, field

INPUT_TOKENS, OUTPUT_TOKENS = 1200, 34
"""What every answer claims to have used."""


def new_id():
    return uuid.uuid4().hex[:24]


@dataclass
class Call:
    name: str
    arguments: dict
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call_{new_id()}")


def texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if "text" in part]


class ChatCompletions:
    def entries(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                yield "tool", "\n".join(texts(message["content"]))
            elif message["role"] != "system":
                yield from ((message["role"], text) for text in texts(message.get("content")))

    def tools(self, body):
        return {tool["function"]["name"]: None for tool in body.get("tools", ())}

    def events(self, text, call, cached=0):
        head = {"id": new_id(), "object": "chat.completion.chunk", "created": 0, "model": "m"}
        delta = {"role": "assistant", "content": text}
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            request = {"index": 0, "id": call.id, "type": "function", "function": function}
            delta["tool_calls"] = [request]
        yield {**head, "choices": [{"index": 0, "delta": delta}]}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
        usage = {"prompt_tokens": INPUT_TOKENS + cached, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        yield {**head, "choices": [end], "usage": usage}
        yield "[DONE]"


class Responses:
    def entries(self, body):
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                yield "tool", "\n".join(texts(item["output"]))
            elif item.get("role") in ("user", "assistant"):
                yield from ((item["role"], text) for text in texts(item["content"]))

    def tools(self, body):
        found = {}
        for tool in body.get("tools", ()):
            if tool["type"] == "namespace":
                found |= {inner["name"]: tool["name"] for inner in tool["tools"]}
            elif "name" in tool:
                found[tool["name"]] = None
        return found

    def events(self, text, call, cached=0):
        response = {"id": f"resp_{new_id()}"}
        yield {"type": "response.created", "response": response}
        if text:
            item = {"type": "message", "role": "assistant", "id": f"msg_{new_id()}", "content": []}
            yield {"type": "response.output_item.added", "output_index": 0, "item": item}
            yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": text}
            content = [{"type": "output_text", "text": text}]
            yield {
                "type": "response.output_item.done",
                "output_index": 0,
                "item": {**item, "content": content},
            }
        if call:
            item = {"type": "function_call", "call_id": call.id, "name": call.name}
            item |= {"arguments": json.dumps(call.arguments), "namespace": call.namespace}
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": INPUT_TOKENS + cached, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        usage["input_tokens_details"] = {"cached_tokens": cached}
        yield {"type": "response.completed", "response": {**response, "usage": usage}}


class AnthropicMessages:
    def entries(self, body):
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield "tool", "\n".join(texts(block.get("content")))
                elif "text" in block and message["role"] != "system":
                    yield message["role"], block["text"]

    def tools(self, body):
        return {tool["name"]: None for tool in body.get("tools", ())}

    def events(self, text, call, cached=0):
        message = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "content": []}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": 0,
            "cache_read_input_tokens": cached,
        }
        yield {"type": "message_start", "message": {**message, "model": "stub", "usage": usage}}
        blocks = []
        if text:
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": text}))
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
            blocks.append((block, delta))
        for index, (block, delta) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": "tool_use" if call else "end_turn"}
        yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}
        yield {"type": "message_stop"}


class GenerateContent:
    def entries(self, body):
        for content in body["contents"]:
            for part in content["parts"]:
                if "functionResponse" in part:
                    response = part["functionResponse"]["response"]
                    yield "tool", "\n".join(map(str, response.values()))
                elif "text" in part:
                    yield "user" if content["role"] == "user" else "assistant", part["text"]

    def tools(self, body):
        groups = (tool.get("functionDeclarations", ()) for tool in body.get("tools", ()))
        return {function["name"]: None for group in groups for function in group}

    def events(self, text, call, cached=0):
        parts = [{"text": text}] if text else []
        if call:
            parts.append({"functionCall": {"name": call.name, "args": call.arguments}})
        usage = {"promptTokenCount": INPUT_TOKENS + cached, "candidatesTokenCount": OUTPUT_TOKENS}
        usage["totalTokenCount"] = sum(usage.values())
        usage["cachedContentTokenCount"] = cached
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        yield {"candidates": [candidate], "usageMetadata": usage}


# What each provider answers in trouble: the status, the error's type or code, and its message.
_OPENAI_TROUBLE = {
    "rate": (429, "rate_limit_exceeded", "Rate limit reached for requests"),
    "login": (401, "invalid_api_key", "Incorrect API key provided"),
    "quota": (429, "insufficient_quota", "You exceeded your current quota"),
    "overflow": (400, "context_length_exceeded", "Your input exceeds the context window"),
    "outage": (500, "server_error", "The server had an error"),
    "poison": (400, "invalid_request_error", "No tool output found for function call call_1."),
}
ChatCompletions.trouble = Responses.trouble = _OPENAI_TROUBLE
AnthropicMessages.trouble = {
    "rate": (429, "rate_limit_error", "This request would exceed your rate limit"),
    "login": (401, "authentication_error", "OAuth token has expired"),
    "quota": (400, "invalid_request_error", "Your credit balance is too low to access the API"),
    "overflow": (400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000"),
    "poison": (400, "invalid_request_error", "messages.1.content.0: Could not process the block"),
}
GenerateContent.trouble = {
    "rate": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted"),
    "login": (401, "UNAUTHENTICATED", "Request had invalid authentication credentials"),
    "quota": (429, "RESOURCE_EXHAUSTED", "You have exhausted your daily quota on this model"),
    "overflow": (400, "INVALID_ARGUMENT", "The input token count exceeds the maximum allowed"),
    "poison": (400, "INVALID_ARGUMENT", "Function response turn must follow a function call"),
}

FORMATS = {
    "/chat/completions": ChatCompletions(),
    "/responses": Responses(),
    "/messages": AnthropicMessages(),
    ":streamGenerateContent": GenerateContent(),
}
"""By the end of the request's path."""
