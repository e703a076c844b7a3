"""Keeping Django's ORM usable in handlers, in a process that has loaded it.

Django keeps connections by thread, and sees to them only around a request. Its async ORM finds its
thread through asgiref's context variables, which a task inherits from the request that started it.
"""

import contextlib
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def _in_use() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


def leave_request() -> None:
    """At an attempt's start. Its starter's thread ends with the request, so use the shared one."""
    if (asgiref := sys.modules.get("asgiref.sync")) is not None:
        asgiref.AsyncToSync.executors.current = None
        asgiref.SyncToAsync.deadlock_context.set(False)
        if asgiref.SyncToAsync.thread_sensitive_context.get(None):
            asgiref.SyncToAsync.thread_sensitive_context.set(None)


def check_for_async() -> None:
    """Before async code. The check goes ahead of its queries, so it need not be waited for."""
    if _in_use():
        threads = sys.modules["asgiref.sync"].SyncToAsync
        own = threads.thread_sensitive_context.get(None)
        thread = (
            threads.context_to_thread_executor.get(own) if own else threads.single_thread_executor
        )
        if thread is not None:
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                thread.submit(_close_dead)


def checked(fn: Callable[[], T], *, closes: bool) -> Callable[[], T]:
    """For a thread. A step in its handler's thread `closes` nothing, as a cursor may be open."""

    def run() -> T:
        if _in_use():
            _close_dead()
        try:
            return fn()
        finally:
            if closes and _in_use():
                sys.modules["django.db"].close_old_connections()

    return run if "django.conf" in sys.modules else fn


def _close_dead() -> None:
    for each in sys.modules["django.db"].connections.all(initialized_only=True):
        if each.connection is not None and each.get_autocommit() and not each.is_usable():
            each.close()
