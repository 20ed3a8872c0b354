"""Runs real clouds and cameras in a test's own event loop, with real TLS over loopback."""

import asyncio
import threading
from contextlib import asynccontextmanager

import grpc

from opticnerve.cloud.server import Cloud
from opticnerve.cloud.store import Store
from opticnerve.cloud.workers import Workers
from opticnerve.edge.client import Client
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.proto import channels
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.wire_pb2_grpc import ScreeningStub
from opticnerve.security.authority import Authority
from opticnerve.security.identity import Identity, Principal


async def until(condition):
    """Wait for a condition to hold, and fail if that takes 30 s."""
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def photograph(data=b"eye", **fields):
    return wire.Submission(photograph=data, **fields)


class Site:
    """A certificate authority, which starts nodes under its certificates."""

    def __init__(self, folder):
        self.authority = Authority.create(folder / "pki")

    def identity(self, name, role="camera", **claims):
        """Return the identity of that name, and issue it first if there is none."""
        folder = self.authority.folder / name
        if folder.exists():
            return Identity(folder)
        hosts = ["127.0.0.1"] if role == "cloud" else []
        return self.authority.issue(Principal(name, role, **claims), hosts)

    @asynccontextmanager
    async def cloud(self, name="region", port=0, **options):
        """Run a cloud whose workers block while its `unpaused` event is clear.

        Its model gives each batch another risk, so that a stored answer can be told from a new one.
        """
        batches = []
        unpaused = threading.Event()

        def infer(submissions):
            unpaused.wait(30)
            batches.append([submission.photograph for submission in submissions])
            return [wire.Answer(assessment={"risk": len(batches), "category": "plaintext"}) for _ in submissions]

        identity = self.identity(name, "cloud")
        store = Store(identity.folder / "store.db", identity)
        workers = Workers(infer, store, **options)
        cloud = Cloud(identity, store, workers)
        cloud.port = await cloud.listen(f"127.0.0.1:{port}")
        cloud.batches = batches
        cloud.unpaused = unpaused
        cloud.store = store
        cloud.dispatcher = workers.dispatcher
        cloud.stored = lambda: [record for page in store.read("test", wire.Query()) for record in page]
        unpaused.set()
        try:
            yield cloud
        finally:
            unpaused.set()
            await cloud.stop(0)
            await until(lambda: not workers.dispatcher.busy)
            store.close()

    @asynccontextmanager
    async def camera(self, *ports, name="ward1", **claims):
        """Run a camera's client, whose clouds are at these ports in order of preference."""
        identity = self.identity(name, **claims)
        answers = []
        spool = Spool(identity.folder / "spool", identity.vault("spool"), 2**30)
        client = Client([f"127.0.0.1:{port}" for port in ports], identity, spool, answers.append)

        def send(request, data=b"eye"):
            submission = photograph(data).SerializeToString()
            spool.put(request, submission, CaptureMetadata(request, "raw", len(submission)))
            client.submit(request, submission)

        client.send = send
        client.answers = answers
        client.spool = spool
        running = asyncio.create_task(client.run())
        try:
            yield client
        finally:
            running.cancel()
            await asyncio.wait([running])
            spool.close()

    async def call(self, cloud, identity, method, message):
        """Call a method of the Screening service, and return its reply, its list of replies, or its error's status."""
        async with channels.open_channel(f"127.0.0.1:{cloud.port}", identity) as channel:
            call = getattr(ScreeningStub(channel), method)(message, timeout=30)
            try:
                if hasattr(call, "read"):
                    return [reply async for reply in call]
                return await call
            except grpc.aio.AioRpcError as error:
                return error.code()


def in_loop(test):
    """Make a test of a coroutine function that takes a Site and `monkeypatch`."""
    return lambda tmp_path, monkeypatch: asyncio.run(test(Site(tmp_path), monkeypatch))
