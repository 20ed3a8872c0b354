"""A real cloud and real cameras in the test's own event loop, over real TLS on loopback."""

import asyncio
import threading
from contextlib import asynccontextmanager

import grpc

from opticnerve.cloud.server import Cloud
from opticnerve.cloud.store import Store
from opticnerve.cloud.workers import Workers
from opticnerve.edge.client import Client
from opticnerve.edge.spool import Note, Spool
from opticnerve.proto import calls
from opticnerve.proto import wire_pb2 as wire
from opticnerve.security.authority import Authority
from opticnerve.security.identity import Identity, Principal


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def photograph(data=b"eye", **fields):
    return wire.Submission(photograph=data, **fields)


class Site:
    def __init__(self, folder):
        self.authority = Authority.create(folder / "pki")

    def identity(self, name, role="camera", **claims):
        if (folder := self.authority.folder / name).exists():
            return Identity(folder)
        return self.authority.issue(Principal(name, role, **claims), ["127.0.0.1"] * (role == "cloud"))

    @asynccontextmanager
    async def cloud(self, name="region", port=0, **options):
        """Its model gives each image another risk, so that a stored answer can be told from a new one."""
        batches, open_for_work = [], threading.Event()

        def answering(submissions):
            open_for_work.wait(30)
            batches.append([submission.photograph for submission in submissions])
            return [wire.Answer(assessment={"risk": len(batches), "category": "telltale"}) for _ in submissions]

        identity = self.identity(name, "cloud")
        store = Store(identity.folder / "store.db", identity)
        cloud = Cloud(identity, store, workers := Workers(answering, store, **options))
        cloud.port = await cloud.listen(f"127.0.0.1:{port}")
        cloud.batches, cloud.gate, cloud.store, cloud.workers = batches, open_for_work, store, workers
        cloud.stored = lambda: [record for page in store.read("test", wire.Query()) for record in page]
        open_for_work.set()
        try:
            yield cloud
        finally:
            open_for_work.set()
            await cloud.stop(0)
            await until(lambda: not workers.busy)
            store.close()

    @asynccontextmanager
    async def camera(self, *ports, name="ward1", **claims):
        identity, answers = self.identity(name, **claims), []
        spool = Spool(identity.folder / "spool", identity.vault("spool"), 2**30)
        client = Client([f"127.0.0.1:{port}" for port in ports], identity, spool, answers.append)

        def send(request, data=b"eye"):
            submission = photograph(data).SerializeToString()
            spool.put(request, submission, Note(request, "raw", len(submission)))
            client.submit(request, submission)

        client.send, client.answers, client.spool = send, answers, spool
        running = asyncio.create_task(client.run())
        try:
            yield client
        finally:
            running.cancel()
            await asyncio.wait([running])
            spool.close()

    async def call(self, cloud, identity, method, message):
        """What it returns, or the status that it fails with."""
        async with calls.open_channel(f"127.0.0.1:{cloud.port}", identity) as channel:
            call = calls.caller(channel, method)(message, timeout=30)
            try:
                return [reply async for reply in call] if hasattr(call, "read") else await call
            except grpc.aio.AioRpcError as error:
                return error.code()


def in_loop(test):
    return lambda tmp_path, monkeypatch: asyncio.run(test(Site(tmp_path), monkeypatch))
