"""Loopback relays in front of a node's ports, whose connections can be cut."""

import asyncio
import contextlib
import threading

from harness.node import free_port
from harness.wire import HOST


class Relays:
    """The owner must call `close`."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()
        self.servers = []
        self.transports = {}  # By target port.
        self.blocked = set()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def add(self, target, heard=None):
        """A new port that leads to `target`. What is sent there is added to the bytes `heard`."""
        port = free_port()
        self.transports[target] = set()
        serve = asyncio.start_server(lambda *near: self.serve(target, heard, *near), HOST, port)
        self.servers.append(self.run(serve))
        return port

    async def serve(self, target, heard, near_reader, near_writer):
        ends = {near_writer.transport}
        with contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(HOST, target)
            ends.add(far_writer.transport)
            if target not in self.blocked:
                self.transports[target] |= ends
                await asyncio.gather(
                    copy(near_reader, far_writer, heard), copy(far_reader, near_writer)
                )
        self.transports[target] -= ends
        for end in ends:
            end.abort()

    async def abort(self, targets):
        for target in targets:
            for transport in list(self.transports[target]):
                transport.abort()

    def cut(self, targets):
        """Drops the connections to these ports, with what is in flight, and refuses new ones."""
        self.blocked |= set(targets)
        self.run(self.abort(targets))

    def mend(self, targets):
        self.blocked -= set(targets)

    async def shut_down(self):
        for server in self.servers:
            server.close()
        await self.abort(self.transports)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def close(self):
        self.blocked = set(self.transports)
        self.run(self.shut_down())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


async def copy(reader, writer, heard=None):
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            if heard is not None:
                heard.extend(data)
            writer.write(data)
            await writer.drain()
    writer.close()
