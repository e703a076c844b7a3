"""For the processes that tests start: keep large imports out of garbage collections.

Collecting them, while they load and again at the exit, is a third of such a process's time.
What a program makes afterwards is collected as usual.
"""

import gc
import sys
from importlib.machinery import PathFinder

LARGE = {"callboard", "mcp_types", "mcp", "fastmcp.server", "fastapi", "flask", "uvicorn"}


class FreezeLargeImports:
    def find_spec(self, name, path, target=None):
        if name not in LARGE or not gc.isenabled():
            return None
        if spec := PathFinder.find_spec(name, path):
            load = spec.loader.exec_module

            def exec_module(module):
                gc.disable()
                try:
                    load(module)
                finally:
                    gc.freeze()
                    gc.enable()

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, FreezeLargeImports())
