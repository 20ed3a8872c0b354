"""`opticnerve model` signs a model, and installs, rolls back and lists the models that standalone clouds serve."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import InputError
from ...common.outputs import require_writable
from ..nodes import add_clouds, add_identity, cloud_targets
from ..options import add_actions, existing_file
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table

if TYPE_CHECKING:
    from ...security.identity import Identity


def add_options(parser: ArgumentParser) -> None:
    add_action = add_actions(parser)
    sign = add_action("sign", "sign an ONNX file")
    install = add_action("install", "have a cloud verify and validate a signed model, and then serve it")
    rollback = add_action("rollback", "have a cloud serve a model's previous version")
    listing = add_action("list", "show the models that a cloud serves")
    for action in (sign, install, rollback, listing):
        add_identity(action, "an operator")
    for action in (install, rollback, listing):
        add_clouds(action)
    sign.add_argument("file", type=existing_file, metavar="FILE", help="the ONNX file to sign")
    sign.add_argument("--name", required=True, help="the model's name: risk, alternet, capt-dr, or a new one")
    sign.add_argument("--version", required=True, help="the version to give the model")
    sign.add_argument("--out", type=Path, required=True, metavar="FILE", help="the signed file to write")
    install.add_argument("file", type=existing_file, metavar="FILE", help="the file that `model sign` wrote")
    rollback.add_argument("name", metavar="NAME", help="the name of the model to roll back")


def _sign(options: Namespace, identity: "Identity") -> None:
    from ...cloud.catalogue import Catalogue
    from ...cloud.models import ModelError
    from ...cloud.signing import sign
    from ...security.identity import require_unexpired

    require_writable(options.out)
    require_unexpired(identity.certificate)
    if options.out.exists():
        raise InputError(f"{options.out} exists already")
    onnx = options.file.read_bytes()
    try:
        signed = sign(onnx, options.name, options.version, identity)
        Catalogue().build(options.name, onnx)  # A model that no cloud could load is refused now.
    except ModelError as error:
        raise InputError(f"{options.file}: {error}") from None
    options.out.write_bytes(signed)
    print(f"Wrote {options.out}")


def run(options: Namespace) -> int:
    with fast_imports():
        from ...proto import stream
        from ...proto import wire_pb2 as wire
        from ...security.identity import Identity
        from ..cloud_client import connect

    identity = Identity(options.identity, "operator")
    if options.action in ("sign", "install") and options.file.stat().st_size > stream.MAX_MODEL_BYTES:
        raise InputError(f"{options.file}: larger than {stream.MAX_MODEL_BYTES // 2**20} MiB")
    if options.action == "sign":
        _sign(options, identity)
        return SUCCESS
    for target in cloud_targets(options):
        with connect(target, identity) as cloud:
            if options.action == "install":
                served = cloud.models.Install(stream.chunks(0, options.file.read_bytes()))
            elif options.action == "rollback":
                served = cloud.models.RollBack(wire.ModelName(name=options.name))
            else:
                served = cloud.models.List(wire.ModelName())
        rows = ([target, model.name, model.version, ", ".join(model.earlier)] for model in served.models)
        print_table(["cloud", "model", "version", "rolls back to"], rows)
    return SUCCESS
