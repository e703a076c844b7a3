"""A value's way through the log, as a step's result, an argument and a handler's result."""

from callboard import Limits, TaskContext
from callboard._core.values import Parameters, Returns

LIMITS = Limits()


def returning(annotation):
    def make() -> annotation: ...

    return make


def taking(annotation):
    def job(given: annotation): ...

    return parameters(job)


def parameters(fn):
    return Parameters("job", fn, TaskContext)


def as_step(annotation, value):
    stored = Returns(returning(annotation), "The result").dump(value, LIMITS)
    return Returns(returning(annotation), "The result").load(stored)


def as_argument(annotation, value):
    stored, _ = taking(annotation).check({"given": value}, LIMITS)
    return taking(annotation).load(stored)["given"]


def as_result(annotation, value):
    stored = Returns.of_handler(returning(annotation)).dump(value, LIMITS)
    return Returns.of_handler(returning(annotation)).load(stored)
