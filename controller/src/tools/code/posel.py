"""Runs a script on a target, with Posel's tools as the functions of the module `posel`.

The controller pipes this file to Python, followed by a call of `run`. It must work on
Python 3.6 with nothing but the standard library, and it writes no file.
"""

# ruff: noqa: UP006, UP022, UP035, UP045 - the newer spellings need Python 3.7 to 3.10

import json
import linecache
import os
import subprocess
import sys
import traceback
import types
from typing import Any, Callable, Dict, List, Optional

SCRIPT_NAME = "<script>"
# Scripts written for Hermes import the second.
MODULE_NAMES = ("posel", "hermes_tools")
# Read now, since a script may change its environment.
ENVIRONMENT = dict(os.environ)


class ToolError(Exception):
    """A call that reached no tool, such as one past the script's limit."""


class Result(Dict[str, Any]):
    """A tool's result. Asking a failed one for a field that it lacks says why it failed."""

    def __missing__(self, key: str) -> Any:
        if "error" in self:
            raise KeyError("{}; the call failed: {}".format(key, self["error"]))
        raise KeyError("{}; the result has {}".format(key, ", ".join(self)))


def call(tool: str, positional: Any, named: Dict[str, Any]) -> Result:
    """Asks the worker, which asks the controller. Any thread or child process may."""
    request = {"tool": tool, "positional": positional, "named": named}
    answer = subprocess.run(
        [ENVIRONMENT["POSEL_WORKER"], "call-tool", "-"],
        input=json.dumps(request, default=os.fspath, allow_nan=False).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=ENVIRONMENT,
        check=False,
    )
    if answer.returncode != 0:
        raise ToolError(answer.stderr.decode(errors="replace").strip())
    return Result(json.loads(answer.stdout.decode()))


def tool_call(name: str, arguments: Optional[Dict[str, Any]] = None) -> Result:
    """Calls a tool in the way in which the model calls one that it has searched for."""
    return call(name, (), arguments or {})


class Tools(types.ModuleType):
    """Has a function of any name, so that the controller can say why a tool is not there."""

    def __init__(self, tools: List[str]) -> None:
        super().__init__(MODULE_NAMES[0])
        self.ToolError = ToolError
        self.tool_call = tool_call
        self.__all__ = ["ToolError", "tool_call", *tools]

    def __getattr__(self, tool: str) -> Callable[..., Result]:
        if tool.startswith("_"):
            raise AttributeError(tool)

        def function(*positional: Any, **named: Any) -> Result:
            return call(tool, positional, named)

        function.__name__ = tool
        return function

    def __dir__(self) -> List[str]:
        return self.__all__


def run(code: str, tools: List[str]) -> None:
    """Runs the code as the main module, with tracebacks that show its lines and not these."""
    sys.modules.update(dict.fromkeys(MODULE_NAMES, Tools(tools)))
    script = types.ModuleType("__main__")
    sys.modules["_posel_runner"] = sys.modules["__main__"]
    sys.modules["__main__"] = script
    linecache.cache[SCRIPT_NAME] = (len(code), None, code.splitlines(True), SCRIPT_NAME)
    try:
        exec(compile(code, SCRIPT_NAME, "exec"), vars(script))  # noqa: S102 - this is the job
    except Exception as error:  # noqa: BLE001 - it is printed
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
