"""Run a probe's command, and give its output as a response. Recorded values reach it only as variables."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from tapedeck.config.keys import KEY_VARIABLE
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response
from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.rules import Probe
from tapedeck.replay.transport import TransportError

_SHOWN_LINES = 3


async def run_command(probe: Probe, request: Request, timeout: float) -> Response:
    values = View(request).tree["$"]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    environment |= {name: str(values[name]) for name in probe.values}
    try:
        async with asyncio.timeout(timeout):
            output, complaint, code = await _run(probe.run, environment)
    except TimeoutError:
        raise TransportError(f"the command of {probe} did not end within {timeout:g} s") from None
    except (ValueError, OSError) as error:  # a variable cannot hold a zero byte, or very much
        raise TransportError(f"the command of {probe} could not be given its values: {error}") from None
    if code:
        last = " ".join(complaint.decode(errors="replace").splitlines()[-_SHOWN_LINES:])
        raise TransportError(f"the command of {probe} exited with code {code}: {last}".removesuffix(": "))
    return Response(status=200, headers=(("Content-Type", probe.media_type),) * bool(probe.media_type), body=output)


async def _run(command: str, environment: dict[str, str]) -> tuple[bytes, bytes, int]:
    process = await asyncio.create_subprocess_shell(
        command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=environment, start_new_session=True
    )
    assert process.stdout and process.stderr
    try:
        return await asyncio.gather(_read(process.stdout), _read(process.stderr), process.wait())
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def _read(stream: asyncio.StreamReader) -> bytes:
    data = bytearray()
    while piece := await stream.read(2**16):
        data += piece
        if len(data) > BODY_BYTES:
            raise TransportError(f"a probe's command printed more than {BODY_BYTES // 2**20} MiB")
    return bytes(data)
