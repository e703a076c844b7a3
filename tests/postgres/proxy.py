"""A TCP proxy on loopback that can be slow, cut or forget connections, and lose or delay bytes."""

import contextlib
import itertools
import socket
import threading
import time


class Proxy:
    """Gives each new connection to the next of `ports` that takes it."""

    def __init__(self, *ports, delay=0.0):
        self.ports = ports
        self.delay = delay  # added to each round trip
        self.trapped = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._forgotten = set()
        self._trap = None
        self._turns = itertools.count()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        _hang_up(*self._sockets.copy())

    def forget(self):
        """Its connections stay open and carry nothing more. New ones work."""
        self._forgotten |= self._sockets

    def lose_reply(self, to):
        """The next request that holds these bytes arrives, but its sender is cut off."""
        self.trapped.clear()
        self._trap = to, None

    def hold_back(self, request):
        """The same, but it arrives only once the event that this returns has been set."""
        self.trapped.clear()
        self._trap = request, (release := threading.Event())
        return release

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _connect(self):
        for _ in range(2 * len(self.ports)):
            with contextlib.suppress(ConnectionError):
                port = self.ports[next(self._turns) % len(self.ports)]
                return socket.create_connection(("127.0.0.1", port))
        raise ConnectionRefusedError

    def _serve(self, client):
        with client, contextlib.suppress(OSError), self._connect() as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            replies = threading.Thread(target=self._replies, args=[server, client], daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                self._requests(client, server, replies)
            _hang_up(client, server)
            replies.join()
            self._sockets -= {client, server}

    def _requests(self, client, server, replies):
        while data := client.recv(2**20):
            if self.delay:
                time.sleep(self.delay)
            if (trap := self._trap) and trap[0] in data:
                self._trap = None
                _hang_up(client)
                if trap[1] is not None:
                    trap[1].wait()
                server.sendall(data)
                replies.join()  # which ends with the reply that it cannot deliver
                self.trapped.set()
                return
            if client not in self._forgotten:
                server.sendall(data)

    def _replies(self, server, client):
        with contextlib.suppress(OSError):
            while data := server.recv(2**20):
                if client not in self._forgotten:
                    client.sendall(data)
        _hang_up(client)


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
