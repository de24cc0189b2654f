"""A relay that puts a server some milliseconds away, and counts the round trips to it."""

import asyncio
import multiprocessing
import socket
from contextlib import contextmanager, suppress


@contextmanager
def far_away(port, milliseconds=0):
    """Gives the port to use in its place, and a function that returns the round trips so far."""
    processes = multiprocessing.get_context("fork")
    trips = processes.Value("q", lock=False)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = processes.Process(target=_run, args=(listener, port, milliseconds / 1000, trips))
        relay.start()
        try:
            yield listener.getsockname()[1], lambda: trips.value
        finally:
            relay.kill()
            relay.join()


def _run(listener, port, seconds, trips):
    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        loop, has_asked = asyncio.get_running_loop(), False

        async def pass_on(reader, writer, is_request):
            nonlocal has_asked
            with suppress(ConnectionError):
                while data := await reader.read(1 << 20):
                    trips.value += is_request and not has_asked
                    has_asked = is_request
                    loop.call_later(seconds / 2, writer.write, data)
            loop.call_later(seconds, writer.close)

        await asyncio.gather(
            pass_on(from_client, to_server, True), pass_on(from_server, to_client, False)
        )

    async def serve():
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())
