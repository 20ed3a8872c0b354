"""Keeps the installed versions of each model, and serves the operators' calls that list, install and roll back."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from grpc import StatusCode

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..proto.wire_pb2_grpc import ModelsServicer
from ..retina import segmenter
from ..security import SecurityError
from ..security.private_files import create_and_check_empty, read_marker, write_marker, write_private
from . import signing
from .authorizer import Authorizer, RefusalError
from .catalogue import SHIPPED, Catalogue, Entry, Model
from .models import WEIGHTS, ModelError
from .models.risk import generator_path
from .store import Store

FORMAT = 1
# This takes a name, a candidate and the shipped models. It describes how the candidate did, or raises ModelError.
Validate = Callable[[str, Model, Mapping[str, Entry]], str]

log = logging.getLogger(__name__)


class Registry(ModelsServicer):
    """The Models service of wire.proto. It keeps signed models in a folder, and the current ones in a catalogue."""

    def __init__(
        self, folder: Path, catalogue: Catalogue, authorizer: Authorizer, store: Store, validate: Validate
    ) -> None:
        self._folder = folder
        self._catalogue = catalogue
        self._authorizer = authorizer
        self._store = store
        self._validate = validate
        self._change_lock = asyncio.Lock()
        for path in (segmenter.WEIGHTS, generator_path(WEIGHTS)):  # These are read only to check their digests.
            signing.read_shipped(path)
        self._shipped = {name: catalogue.load(name, signing.read_shipped) for name in SHIPPED}
        if create_and_check_empty(folder):
            write_marker(folder, "models", FORMAT, versions={})
        # This has the installed versions of each model. The last one is served.
        self._versions: dict[str, list[str]] = read_marker(folder, "models", FORMAT)["versions"]
        for name, versions in self._versions.items():
            try:
                self._serve(name, self._load_latest(name, versions))
            except ModelError as error:  # Another version must not answer in its place.
                self._serve(name, None)
                log.error("%s is not served until it is rolled back or replaced: %s", name, error)

    async def List(self, request: wire.ModelName, context: Any) -> wire.Served:
        """Return the models that are served."""
        async with self._authorizer.authorize(context, "operator"):
            return self._describe_served()

    async def Install(self, chunks: AsyncIterator[wire.Chunk], context: Any) -> wire.Served:
        """Receive a signed model, and serve it if it passes validation."""
        async with self._authorizer.authorize(context, "operator", streaming=True) as operator:
            data = bytearray()
            async for chunk in chunks:
                data += chunk.data
                if len(data) > stream.MAX_MODEL_BYTES:
                    reason = f"the model is over {stream.MAX_MODEL_BYTES // 2**20} MiB"
                    raise RefusalError(StatusCode.RESOURCE_EXHAUSTED, reason)
            return await self._apply_change(self._install, operator.name, bytes(data))

    async def RollBack(self, request: wire.ModelName, context: Any) -> wire.Served:
        """Serve the most recent earlier version of a model that can still be loaded."""
        async with self._authorizer.authorize(context, "operator") as operator:
            return await self._apply_change(self._roll_back, operator.name, request.name)

    async def _apply_change(self, change: Callable[..., None], *arguments: object) -> wire.Served:
        """Run a change in a thread, after any earlier one. It goes on to its end even if its caller hangs up."""

        async def run_exclusively() -> None:
            async with self._change_lock:
                await asyncio.to_thread(change, *arguments)

        try:
            await asyncio.shield(run_exclusively())
        except (ModelError, SecurityError, OSError) as error:
            raise RefusalError(StatusCode.FAILED_PRECONDITION, str(error)) from None
        return self._describe_served()

    def _install(self, actor: str, data: bytes) -> None:
        model, signer = signing.verify(data, self._authorizer.verifier)
        self._authorizer.verifier.require_valid(signer)
        name = model.name
        version = model.version
        path = self._path(name, version)
        if path.exists() and wire.SignedModel.FromString(path.read_bytes()).onnx != model.onnx:
            raise ModelError(f"another model was installed as {name}@{version}; sign this one under a new version")
        if name in self._shipped and version == self._shipped[name].version:
            raise ModelError(f"{version} is the shipped model's version; sign this one under another")
        candidate = self._catalogue.build(name, model.onnx)
        verdict = self._validate(name, candidate, self._shipped)
        write_private(path, data)
        self._store.append_audit(actor, "install", f"{name}@{version}: {verdict}")
        earlier = [other for other in self._versions.get(name, []) if other != version]
        self._save_and_serve(name, [*earlier, version], Entry(candidate, version))

    def _roll_back(self, actor: str, name: str) -> None:
        versions = list(self._versions.get(name, []))
        if not versions:
            raise ModelError(f"no version of {name[:50]!r} was installed")
        while True:
            versions.pop()
            try:
                entry = self._load_latest(name, versions)
                break
            except ModelError as error:
                log.error("the rollback skips a version that cannot be loaded: %s", error)
        self._store.append_audit(actor, "roll back", f"{name} to {entry.version if entry else 'none'}")
        self._save_and_serve(name, versions, entry)

    def _path(self, name: str, version: str) -> Path:
        return self._folder / f"{name}@{version}.model"

    def _load_latest(self, name: str, versions: list[str]) -> Entry | None:
        """Verify and load the last of the versions. With none, return the shipped model, if that name has one."""
        if not versions:
            return self._shipped.get(name)
        path = self._path(name, versions[-1])
        try:
            model, _ = signing.verify(path.read_bytes(), self._authorizer.verifier)
            if (model.name, model.version) != (name, versions[-1]):
                raise ModelError("the model was signed under another name")
            return Entry(self._catalogue.build(name, model.onnx), model.version)
        except (ModelError, OSError) as error:
            raise ModelError(f"{path.name}: {error}") from None

    def _serve(self, name: str, entry: Entry | None) -> None:
        if entry:
            self._catalogue.entries[name] = entry
        else:
            self._catalogue.entries.pop(name, None)

    def _save_and_serve(self, name: str, versions: list[str], entry: Entry | None) -> None:
        all_versions = self._versions | {name: versions}
        write_marker(self._folder, "models", FORMAT, versions=all_versions)
        self._versions = all_versions
        self._serve(name, entry)

    def _describe_served(self) -> wire.Served:
        served = wire.Served()
        for name, entry in sorted(self._catalogue.entries.items()):
            history = self._versions.get(name, [])
            if name in self._shipped:
                history = [self._shipped[name].version, *history]
            served.models.add(name=name, version=entry.version, earlier=reversed(history[:-1]))
        return served
