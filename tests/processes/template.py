"""`python -m tests.processes.template MODULE`: imports a module once, and forks on request.

A request comes on stdin, a socket. It is four descriptors: the standard streams of the new process,
and a line to the test. The line brings the command and the environment, and takes back the process
id and then each wait status. The process ends as any Python program does.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys


def fork_for_each_request():
    """Return only in a fork, with the descriptors of its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def report(pid, line):
    """Only a parent can wait for a process, so each has one that does nothing else."""
    try:
        while True:
            os.write(line, b"%d\n" % os.waitpid(pid, os.WUNTRACED)[1])
    finally:  # the process is gone, or the test is
        os._exit(0)


def main():
    importlib.import_module(sys.argv[1])
    gc.freeze()  # or a collection would copy every page
    *streams, line = fork_for_each_request()
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        report(pid, line)

    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    with open(line, "rb") as request:
        sys.argv[:], env = json.loads(request.readline())
        os.write(line, b"%d\n" % os.getpid())
    os.environ.clear()
    os.environ.update(env)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
