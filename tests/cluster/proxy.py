"""A loopback TCP proxy in front of the tests' PostgreSQL, whose line can be cut."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """It has threads of its own, because a node in this process blocks while it connects."""

    def __init__(self, database_url):
        server, _, name = database_url.rpartition("/")
        user, _, port = server.rpartition(":")
        self._target = ("127.0.0.1", int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{user}:{self._listener.getsockname()[1]}/{name}"
        self._sockets = []
        self._dead = set()
        self._is_cut = False
        self._doom = None
        self.commits_lost = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        for one in [self._listener, *self._sockets]:
            _hang_up(one)
            one.close()

    def cut(self):
        """Nothing passes, and neither side is told. These connections never work again."""
        self._is_cut = True
        self._dead.update(self._sockets)

    def mend(self):
        self._is_cut = False

    def lose_commit(self, marker, *, applied):
        """Hang up on the next transaction with these bytes, before its commit or just after it."""
        self._doom = (marker, applied)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if not self._is_cut:
                    threading.Thread(target=self._link, args=(client,), daemon=True).start()

    def _link(self, client):
        with suppress(OSError):
            server = socket.create_connection(self._target)
            self._sockets.append(server)
            for one in (client, server):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reply_is_lost = threading.Event()
            replies = (server, client, reply_is_lost)
            threading.Thread(target=self._pass_replies, args=replies, daemon=True).start()
            self._pass_requests(client, server, reply_is_lost)
        if client not in self._dead:
            _hang_up(client)

    def _pass_requests(self, client, server, reply_is_lost):
        marked = False
        while (data := client.recv(65536)) and client not in self._dead:
            marked |= bool(self._doom and self._doom[0] in data)
            if marked and b"COMMIT" in data:
                (_, applied), self._doom = self._doom, None
                self.commits_lost += 1
                if not applied:
                    break
                reply_is_lost.set()
            server.sendall(data)
        if client not in self._dead:
            _hang_up(server)

    def _pass_replies(self, server, client, reply_is_lost):
        with suppress(OSError):
            while (data := server.recv(65536)) and not reply_is_lost.is_set():
                if client not in self._dead:
                    client.sendall(data)
        if client not in self._dead:
            _hang_up(client)


def _hang_up(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
