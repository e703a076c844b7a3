"""The test's side of `board_server`."""

from tests.builders import accept

from .process import Process


class Server(Process):
    def __init__(self, host="asyncio", preload="callboard"):
        super().__init__("-m", "tests.processes.board_server", host, preload=preload)

    def open(self, log, **options):
        self.call("open", log=str(log), **options)
        return self

    def start(self, name, **arguments):
        return self.call("start", name=name, arguments=arguments)["id"]

    def park(self, name, **arguments):
        """Start a task, and wait for its question."""
        id = self.start(name, **arguments)
        assert self.call("wait", id=id, until="input_required")["status"] == "input_required"
        return id

    def get(self, id):
        return self.call("get", id=id)

    def answer(self, id, value):
        assert self.call("answer", id=id, responses={"q1": accept(value)}) == ["q1"]

    def end(self, id):
        return self.call("wait", id=id)

    def kinds(self, id):
        return [event["kind"] for event in self.call("history", id=id)]
