"""Boards open and close their logs on threads, so one can close at any point of another's open."""

import os

from callboard_storage.sqlite.log import Log


def test_log_opens_though_another_closes_in_the_middle_of_its_check_for_forks(log, monkeypatch):
    getpid = os.getpid
    with Log(log):
        others = [Log(log)]

        def close_the_other_first():
            while others:
                others.pop().close()
            return getpid()

        monkeypatch.setattr(os, "getpid", close_the_other_first)
        Log(log).close()
    assert not others
