"""The script that one would write without a tool: `python with_httpx.py URL GOLDENS [FIELD_TO_DROP...]`."""

import asyncio
import json
import sys
from pathlib import Path

import httpx

CONNECTIONS = 16


async def work(client, queue, noisy):
    for each in queue:
        answer = await client.get(each["path"])
        live, golden = answer.json(), each["body"]
        for name in noisy:
            del live[name], golden[name]
        assert answer.status_code == 200 and live == golden


async def main(url, goldens, *noisy):
    queue = iter(json.loads(Path(goldens).read_bytes()))
    async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
        await asyncio.gather(*(work(client, queue, noisy) for _ in range(CONNECTIONS)))


asyncio.run(main(*sys.argv[1:]))
