"""An MCP host on the official SDK: mcp_host.py MODE ANSWERS COMMAND...

It prints the server's tools, then makes the calls that stdin lists, and prints each result with the questions that
came with it. ANSWERS, with commas, are given to those in turn; without any, the host cannot be asked.
"""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters, types


async def main(mode, answers, command, *arguments):
    answers, asked = [answer for answer in answers.split(",") if answer], []

    async def ask(_context, question):
        asked.append(question.message)
        match answers.pop(0):
            case "remember":
                return types.ElicitResult(action="accept", content={"remember": True})
            case action:
                return types.ElicitResult(action=action, content={} if action == "accept" else None)

    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=ask if answers else None) as client:
        tools = (await client.list_tools()).tools
        print(json.dumps({"protocol": client.protocol_version, "tools": [tool.name for tool in tools]}))
        for call in json.load(sys.stdin):
            result = await client.call_tool(*call)
            print(json.dumps({"failed": result.is_error, "asked": asked, **json.loads(result.content[0].text)}))
            asked.clear()


anyio.run(main, *sys.argv[1:])
