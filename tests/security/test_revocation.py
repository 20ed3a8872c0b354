"""A revocation holds against a cloud, and across a restore. A node finds its own state."""

import shutil
from pathlib import Path

import grpc
import pytest
from nodes import Site, in_loop, photograph, until

from opticnerve.common.errors import InputError
from opticnerve.proto import channels
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.wire_pb2_grpc import ScreeningStub
from opticnerve.security import state_checks
from opticnerve.security.identity import Identity
from opticnerve.security.revocation import RevocationList


def move_to_another_machine(site, name, role):
    """Have the site use a copy of an identity that gets no revocations, as if it were on another machine."""
    folder = site.authority.folder.parent / name
    shutil.copytree(site.identity(name, role).folder, folder)
    moved = Identity(folder)
    original = site.identity
    site.identity = lambda asked, *args, **claims: moved if asked == name else original(asked, *args, **claims)
    return moved


@in_loop
async def test_a_camera_sends_nothing_more_to_a_revoked_cloud_that_goes_on_serving(site, _):
    move_to_another_machine(site, "region", "cloud")
    site.identity("stolen")
    async with site.cloud() as region, site.cloud("near") as near:
        async with site.camera(region.port) as camera:
            camera.send(1, b"before")
            await until(lambda: camera.idle)
            site.authority.revoke("stolen")
            camera.send(2, b"after another's revocation")
            await until(lambda: camera.idle)
            site.authority.revoke("region")
            camera.send(3, b"after its own")
            await until(lambda: "region was revoked" in camera.streams[0].last_error)
        async with site.camera(region.port, near.port) as camera:
            await until(lambda: camera.idle)
        assert region.batches == [[b"before"], [b"after another's revocation"]]
        assert near.batches == [[b"after its own"]]


@in_loop
async def test_grpc_trusts_no_other_cloud_of_the_authority_than_the_pinned_one(site, _):
    request = wire.Request(submission=photograph())
    async with site.cloud() as cloud:
        for name, code in (("near", grpc.StatusCode.UNAVAILABLE), ("region", grpc.StatusCode.OK)):
            pinned = site.identity(name, "cloud").certificate
            async with channels.open_channel(f"127.0.0.1:{cloud.port}", site.identity("ward1"), pinned) as channel:
                assert await ScreeningStub(channel).Submit(request, timeout=30).code() == code


@in_loop
async def test_a_cloud_that_hears_of_its_revocation_refuses_a_camera_that_has_not(site, _):
    camera = move_to_another_machine(site, "ward1", "camera")
    async with site.cloud() as cloud:
        site.authority.revoke("region")
        request = wire.Request(submission=photograph())
        assert await site.call(cloud, camera, "Submit", request) == grpc.StatusCode.PERMISSION_DENIED


def test_an_identity_restored_into_the_authoritys_folder_knows_the_later_revocations(tmp_path):
    site = Site(tmp_path)
    cloud = site.identity("region", "cloud")
    stolen = site.identity("stolen")
    backup = (cloud.folder / "revoked.pem").read_bytes()
    site.authority.revoke("stolen")
    (cloud.folder / "revoked.pem").write_bytes(backup)
    assert RevocationList(cloud).revoked == {stolen.certificate.serial_number}


def test_a_clouds_state_remembers_the_revocations_that_its_restored_identity_lacks(tmp_path):
    site = Site(tmp_path)
    cloud = move_to_another_machine(site, "region", "cloud")
    stolen = site.identity("stolen")
    backup = (cloud.folder / "revoked.pem").read_bytes()
    running = RevocationList(cloud)
    running.keep_copy(tmp_path / "kept.pem")
    site.authority.revoke("stolen")
    shutil.copy(site.authority.folder / "revoked.pem", cloud.folder)
    running.refresh()
    (cloud.folder / "revoked.pem").write_bytes(backup)
    restarted = RevocationList(cloud)
    restarted.keep_copy(tmp_path / "kept.pem")
    assert restarted.revoked == {stolen.certificate.serial_number}


def test_a_restored_state_needs_a_list_that_was_signed_since(tmp_path):
    site = Site(tmp_path)
    cloud = move_to_another_machine(site, "region", "cloud")
    old = RevocationList(cloud)
    old.signed_at -= 60
    (tmp_path / "state").mkdir()
    for _ in range(2):  # A restart must not be taken for a restore.
        state_checks.require_current_revocations(tmp_path / "state", cloud, old)
    restored = shutil.copytree(tmp_path / "state", tmp_path / "restored")
    with pytest.raises(InputError, match="pki publish"):
        state_checks.require_current_revocations(restored, cloud, old)
    site.authority.publish()
    shutil.copy(site.authority.folder / "revoked.pem", cloud.folder)
    state_checks.require_current_revocations(restored, cloud, RevocationList(cloud))
    state_checks.require_current_revocations(restored, cloud, old)


def test_a_node_makes_no_new_state_because_it_was_started_in_another_folder(tmp_path, monkeypatch, caplog):
    cloud = Site(tmp_path).identity("region", "cloud")
    relative = Path("state/region")
    monkeypatch.chdir(tmp_path)
    state_checks.require_usual_location(relative, cloud, "store", "store.db")
    assert "a new and empty one is made" in caplog.text
    relative.mkdir(parents=True)
    (relative / "store.db").touch()
    state_checks.remember_location(relative, cloud)
    monkeypatch.chdir(tmp_path / "pki")
    with pytest.raises(InputError, match=f"the store of region is in {tmp_path}/state/region"):
        state_checks.require_usual_location(relative, cloud, "store", "store.db")
    state_checks.require_usual_location(relative.absolute(), cloud, "store", "store.db")
