"""The versions of each model that a cloud has been given, and the operators' calls that change them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from grpc import StatusCode

from ..proto import calls, stream
from ..proto import wire_pb2 as wire
from ..retina import segmenter
from ..security import SecurityError
from ..security.private_files import is_vacant, read_marker, write_marker, write_private
from . import signing
from .authorizer import Authorizer, RefusalError
from .catalogue import SHIPPED, Catalogue, Entry, Model
from .models import ModelError
from .models.risk import redrawer_beside
from .models.runtime import WEIGHTS
from .store import Store

FORMAT = 1
Validate = Callable[[str, Model, Mapping[str, Entry]], str]  # raises ModelError, or says how it did

log = logging.getLogger(__name__)


class Registry:
    def __init__(
        self, folder: Path, catalogue: Catalogue, authorizer: Authorizer, store: Store, validate: Validate
    ) -> None:
        self._folder, self._catalogue, self._door, self._store, self._validate = (
            folder,
            catalogue,
            authorizer,
            store,
            validate,
        )
        for path in (segmenter.WEIGHTS, redrawer_beside(WEIGHTS)):
            signing.shipped(path)
        self.shipped = {name: catalogue.load(name, signing.shipped) for name in SHIPPED}
        if is_vacant(folder):
            write_marker(folder, "models", FORMAT, versions={})
        self._versions: dict[str, list[str]] = read_marker(folder, "models", FORMAT)["versions"]  # the served one last
        for name, versions in self._versions.items():
            try:
                self._serve(name, self._entry(name, versions))
            except ModelError as error:  # another model must not answer in its place
                self._serve(name, None)
                log.error("%s is not served until it is rolled back or replaced: %s", name, error)
        self._changing = asyncio.Lock()
        self.handlers = calls.handlers({"List": self._list, "Install": self._install, "RollBack": self._roll_back})

    def _path(self, name: str, version: str) -> Path:
        return self._folder / f"{name}@{version}.model"

    def _entry(self, name: str, versions: list[str]) -> Entry | None:
        if not versions:
            return self.shipped.get(name)
        try:
            model, _ = signing.verify((path := self._path(name, versions[-1])).read_bytes(), self._door.keeper)
            if (model.name, model.version) != (name, versions[-1]):
                raise ModelError("it was signed under another name")
            return Entry(self._catalogue.build(name, model.onnx), model.version)
        except (ModelError, OSError) as error:
            raise ModelError(f"{path.name}: {error}") from None

    def _serve(self, name: str, entry: Entry | None) -> None:
        if entry:
            self._catalogue.entries[name] = entry
        else:
            self._catalogue.entries.pop(name, None)

    def _switch(self, name: str, versions: list[str], entry: Entry | None) -> None:
        write_marker(self._folder, "models", FORMAT, versions=(changed := self._versions | {name: versions}))
        self._versions = changed
        self._serve(name, entry)

    def _replace(self, actor: str, data: bytes) -> None:
        model, signer = signing.verify(data, self._door.keeper)
        name, version, path = model.name, model.version, self._path(model.name, model.version)
        self._door.keeper.require_standing(signer)
        if path.exists() and wire.SignedModel.FromString(path.read_bytes()).onnx != model.onnx:
            raise ModelError(f"another model was installed as {name}@{version}; sign this one under a new version")
        if name in self.shipped and version == self.shipped[name].version:
            raise ModelError(f"{version} is the shipped model's version; sign this one under another")
        verdict = self._validate(name, candidate := self._catalogue.build(name, model.onnx), self.shipped)
        write_private(path, data)
        self._store.note(actor, "install", f"{name}@{version}: {verdict}")
        earlier = [one for one in self._versions.get(name, []) if one != version]
        self._switch(name, [*earlier, version], Entry(candidate, version))

    def _go_back(self, actor: str, name: str) -> None:
        if not (versions := self._versions.get(name, [])[:]):
            raise ModelError(f"no version of {name[:50]!r} was installed")
        while True:
            versions.pop()
            try:
                entry = self._entry(name, versions)
                break
            except ModelError as error:
                log.error("passed over in rolling back: %s", error)
        self._store.note(actor, "roll back", f"{name} to {entry.version if entry else 'none'}")
        self._switch(name, versions, entry)

    def _served(self) -> wire.Served:
        served = wire.Served()
        for name, entry in sorted(self._catalogue.entries.items()):
            history = [*([self.shipped[name].version] if name in self.shipped else []), *self._versions.get(name, [])]
            served.models.add(name=name, version=entry.version, earlier=history[-2::-1])
        return served

    async def _change(self, work: Callable[..., None], *arguments: object) -> wire.Served:
        async def alone() -> None:
            async with self._changing:
                await asyncio.to_thread(work, *arguments)

        try:
            await asyncio.shield(alone())
        except (ModelError, SecurityError, OSError) as error:
            raise RefusalError(StatusCode.FAILED_PRECONDITION, str(error)) from None
        return self._served()

    async def _list(self, _: wire.ModelName, context: Any) -> wire.Served:
        async with self._door.visit(context, "operator"):
            return self._served()

    async def _install(self, chunks: AsyncIterator[wire.Chunk], context: Any) -> wire.Served:
        async with self._door.visit(context, "operator", lasting=True) as operator:
            data = bytearray()
            async for chunk in chunks:
                data += chunk.data
                if len(data) > stream.MAX_MODEL_BYTES:
                    raise RefusalError(StatusCode.RESOURCE_EXHAUSTED, f"it is over {stream.MAX_MODEL_BYTES >> 20} MiB")
            return await self._change(self._replace, operator.name, bytes(data))

    async def _roll_back(self, asked: wire.ModelName, context: Any) -> wire.Served:
        async with self._door.visit(context, "operator") as operator:
            return await self._change(self._go_back, operator.name, asked.name)
