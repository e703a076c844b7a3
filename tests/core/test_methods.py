"""Methods and callable objects as handlers."""

from dataclasses import dataclass

import pytest

from callboard import InvalidInput


async def run(board, handler, **arguments):
    return await board.result(await board.start(handler, arguments))


class Mailer:
    def __init__(self, sender="shop"):
        self.sender = sender

    async def send(self, to: str) -> str:
        return f"{self.sender} to {to}"

    @classmethod
    async def announce(cls, to: str) -> str:
        return f"{cls.__name__} to {to}"

    async def __call__(self, to: str) -> str:
        return f"{self.sender} calls {to}"


@dataclass
class Parcel:
    number: int

    async def ship(self: "Parcel") -> int:
        return self.number


@pytest.mark.parametrize(
    "method",
    [Mailer.send, Mailer.__call__, vars(Mailer)["announce"], Mailer.announce.__func__],
    ids=["method", "__call__", "above classmethod", "below classmethod"],
)
def test_method_as_its_class_body_has_it_is_refused_with_what_to_do(rig, method):
    with pytest.raises(InvalidInput, match=r"is a method, .* board\.task\(instance\."):
        rig.board(method)


async def test_bound_methods_and_callable_objects_run(board):
    board.task((mailer := Mailer()).send)
    board.task(Mailer.announce)
    board.task(name="call")(mailer)
    results = [await run(board, each, to="ann") for each in (mailer.send, mailer.announce, mailer)]
    assert results == ["shop to ann", "Mailer to ann", "shop calls ann"]


async def test_static_method_runs_with_the_decorators_in_either_order(board):
    class Sums:
        @board.task
        @staticmethod
        async def double(number: int) -> int:
            return 2 * number

        @staticmethod
        @board.task
        def triple(number: int) -> int:
            return 3 * number

    assert [await run(board, each, number=1) for each in (Sums.double, Sums().triple)] == [2, 3]


async def test_another_instance_is_not_taken_for_the_one_that_was_registered(board):
    board.task((mailer := Mailer()).send)
    board.task(name="call")(mailer)
    for other in Mailer("bank").send, Mailer("bank"), Mailer.send:
        with pytest.raises(InvalidInput, match="not of the instance that was registered"):
            await run(board, other, to="ann")


async def test_annotated_self_is_an_argument_like_any_other(board):
    board.task(Parcel.ship)
    assert await board.result(await board.start(Parcel.ship, {"self": Parcel(7)})) == 7
    with pytest.raises(InvalidInput, match="pass the instance as an argument"):
        await board.start(Parcel(7).ship)
