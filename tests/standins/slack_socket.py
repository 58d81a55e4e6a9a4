"""Socket Mode for one app: envelopes, acks, and the retries of what was not acked."""

import asyncio
import contextlib
import itertools
import json

from aiohttp import WSMsgType, web


class SocketMode:
    ack_deadline = 3
    retry_delays = (0, 60, 300)

    def __init__(self, changed):
        self.sockets = []
        self.tickets = set()
        self.unacked = {}
        """For each envelope id: the event's payload, its attempt, and the timer of its retry."""
        self.acked = 0
        self._changed = changed
        self._numbers = itertools.count(1)
        self._retries = set()

    def ticket(self):
        ticket = f"ticket-{next(self._numbers)}"
        self.tickets.add(ticket)
        return ticket

    async def serve(self, request):
        if request.query.get("ticket") not in self.tickets:
            raise web.HTTPUnauthorized
        self.tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append((socket, request.transport))
        self._changed()
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    self._ack(json.loads(frame.data)["envelope_id"])
        finally:
            self.sockets = [pair for pair in self.sockets if pair[0] is not socket]
            self._changed()
        return socket

    async def send(self, frame):
        """Each frame goes to just one of the app's sockets. False if there is none."""
        if not self.sockets:
            return False
        socket, _ = self.sockets[next(self._numbers) % len(self.sockets)]
        with contextlib.suppress(ConnectionError):
            await socket.send_str(json.dumps(frame))
        return True

    async def interact(self, payload):
        """Unlike an event, this is never retried."""
        envelope_id = f"envelope-{next(self._numbers)}"
        await self.send({"envelope_id": envelope_id, "type": "interactive", "payload": payload})

    async def deliver(self, payload, attempt=0):
        envelope_id = f"envelope-{next(self._numbers)}"
        if attempt < len(self.retry_delays):
            delay = self.retry_delays[attempt] + (self.ack_deadline if self.sockets else 0)
            timer = asyncio.get_running_loop().call_later(delay, self._time_out, envelope_id)
            self.unacked[envelope_id] = payload, attempt, timer
        await self.send(
            {
                "envelope_id": envelope_id,
                "type": "events_api",
                "payload": payload,
                "accepts_response_payload": False,
                "retry_attempt": attempt,
                "retry_reason": "timeout" if attempt else "",
            }
        )

    async def retry_now(self):
        """Skip the wait before the next retry of each unacked event."""
        waiting, self.unacked = self.unacked, {}
        for _, _, timer in waiting.values():
            timer.cancel()
        for payload, attempt, _ in waiting.values():
            await self.deliver(payload, attempt + 1)

    def drop(self):
        for _, transport in self.sockets:
            transport.abort()
        self.sockets = []

    def stop_retries(self):
        for pending in (*self._retries, *(timer for _, _, timer in self.unacked.values())):
            pending.cancel()

    def _ack(self, envelope_id):
        if waiting := self.unacked.pop(envelope_id, None):
            waiting[2].cancel()
        self.acked += 1
        self._changed()

    def _time_out(self, envelope_id):
        payload, attempt, _ = self.unacked.pop(envelope_id)
        retry = asyncio.create_task(self.deliver(payload, attempt + 1))
        self._retries.add(retry)
        retry.add_done_callback(self._retries.discard)
