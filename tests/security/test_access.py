"""Only valid certificates are admitted, each role has its own rights, and no plaintext is left on the disk."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import grpc
import pytest
from grpc import StatusCode
from nodes import Site, in_loop, photograph, until
from support import opticnerve

from opticnerve.cloud.audit import BrokenChainError
from opticnerve.cloud.store import Job, Store
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.wire_pb2_grpc import ScreeningStub
from opticnerve.security import SecurityError
from opticnerve.security.identity import Identity, Principal

REQUEST = wire.Request(id=1, submission=photograph())
DENIED = StatusCode.PERMISSION_DENIED


def pem(identity, *names):
    return [(identity.folder / f"{name}.pem").read_bytes() for name in names]


@in_loop
async def test_only_a_current_camera_of_this_authority_may_submit(site, _):
    own = site.identity("ward1")
    stranger = Site(site.authority.folder.parent / "other").identity("ward1")
    expired = site.authority.issue(Principal("old", "camera"), days=-1)
    revoked = site.identity("stolen")
    async with site.cloud() as cloud:
        site.authority.revoke("stolen")

        async def status(credentials):
            target = f"ipv4:127.0.0.1:{cloud.port}"
            options = [("grpc.enable_http_proxy", 0)]
            if credentials:
                channel = grpc.aio.secure_channel(target, credentials, options)
            else:
                channel = grpc.aio.insecure_channel(target, options)
            async with channel:
                return await ScreeningStub(channel).Submit(REQUEST, timeout=30).code()

        def presenting(identity):
            return grpc.ssl_channel_credentials(*pem(own, "authority"), *pem(identity, "key", "certificate"))

        no_tls = None
        no_certificate = grpc.ssl_channel_credentials(*pem(own, "authority"))
        invalid = map(presenting, (stranger, expired, site.identity("region")))
        for credentials in (no_tls, no_certificate, *invalid):
            assert await status(credentials) == StatusCode.UNAVAILABLE
        for identity in (revoked, site.identity("ops", "operator"), site.identity("doctor", "clinician")):
            assert await status(presenting(identity)) == DENIED
            assert await site.call(cloud, identity, "Assess", iter([])) == DENIED
        assert cloud.batches == []
        assert await status(presenting(own)) == StatusCode.OK
        assert await site.call(cloud, stranger, "Submit", REQUEST) == StatusCode.UNAVAILABLE
        refused = {entry.actor for entry in cloud.store.audit_entries() if entry.action == "refused"}
        assert refused == {"stolen", "ops", "doctor"}


@in_loop
async def test_revocation_ends_an_open_stream_and_no_older_or_damaged_list_undoes_it(site, _):
    async with site.cloud() as cloud, site.camera(cloud.port) as camera, site.camera(cloud.port, name="van1") as van:
        await until(lambda: camera.connected and van.connected)
        revocation_list = site.authority.folder / "region/revoked.pem"
        before = revocation_list.read_bytes()
        site.authority.revoke("ward1")
        await until(lambda: not camera.connected)
        assert "revoked" in camera.streams[0].last_error
        for content in (before, b"rubbish"):
            revocation_list.write_bytes(content)
            assert await site.call(cloud, site.identity("ward1"), "Submit", REQUEST) == DENIED
        assert van.connected


@in_loop
async def test_a_certificate_that_expires_ends_its_stream(site, _):
    async with site.cloud() as cloud:
        site.authority.issue(Principal("ward1", "camera"), days=4 / 86400)
        async with site.camera(cloud.port) as camera:
            await until(lambda: camera.connected)
            await until(lambda: not camera.connected)
            assert "expired" in camera.streams[0].last_error


@in_loop
async def test_each_role_reads_and_erases_only_what_it_may_and_nothing_is_left_on_the_disk(site, _):
    ward = site.identity("ward1")
    van = site.identity("van1")
    doctor = site.identity("doctor", "clinician")
    operator = site.identity("ops", "operator")
    jane = doctor.pseudonym("MRN-1 ")
    async with site.cloud() as cloud:
        call = partial(site.call, cloud)
        files = site.authority.folder / "region"
        for number, (camera, patient) in enumerate([(ward, "mrn-1"), (ward, "mrn-2"), (van, "MRN-1")]):
            submission = photograph(pseudonym=camera.pseudonym(patient))
            await call(camera, "Submit", wire.Request(id=number, submission=submission))

        def on_disk():
            return b"".join(path.read_bytes() for path in files.glob("store.db*"))

        assert (await call(doctor, "Count", wire.Query(pseudonym=jane))).by_camera == {"ward1": 1, "van1": 1}
        assert (await call(ward, "Count", wire.Query())).by_camera == {"ward1": 2}
        assert await call(operator, "Count", wire.Query(pseudonym=jane)) == DENIED
        assert [record.answer.id for record in await call(ward, "Read", wire.Query())] == [0, 1]
        assert [record.camera for record in await call(doctor, "Read", wire.Query(pseudonym=jane))] == ["ward1", "van1"]
        assert await call(ward, "Read", wire.Query(camera="van1")) == DENIED
        assert await call(operator, "Read", wire.Query()) == DENIED
        assert await call(ward, "Erase", wire.Query(older_than=0)) == DENIED
        assert await call(operator, "Erase", wire.Query(pseudonym=jane)) == DENIED
        assert await call(doctor, "Erase", wire.Query()) == StatusCode.INVALID_ARGUMENT
        assert jane in on_disk()
        assert b"plaintext" not in on_disk()
        assert (await call(doctor, "Erase", wire.Query(pseudonym=jane))).records == 2
        assert jane not in on_disk()
        assert jane.hex().encode() not in on_disk()
        assert (await call(operator, "Erase", wire.Query(older_than=3600))).records == 0
        assert (await call(operator, "Erase", wire.Query(older_than=0))).records == 1
        done = [(entry.actor, entry.action) for entry in cloud.store.audit_entries()]
    assert {("van1", "submit"), ("doctor", "read"), ("doctor", "erase"), ("ops", "erase")} <= set(done)
    assert not (files / "pseudonym.key").exists()
    assert all(not path.stat().st_mode & 0o077 for path in site.authority.folder.rglob("*"))


@pytest.fixture
def stored(tmp_path):
    """Return the path and the identity of a store that holds more than two pages of records."""
    path = tmp_path / "store.db"
    identity = Site(tmp_path).identity("region", "cloud")
    with closing(Store(path, identity)) as store:
        jobs = [Job(Principal("ward1", "camera"), number, 0, photograph(), 0) for number in range(450)]
        store.save(jobs, [wire.Answer(assessment={"risk": 0.5})] * 450)
        assert sum(map(len, store.read("doctor", wire.Query()))) == 450
    return path, identity


@pytest.mark.parametrize(
    "tampering",
    ["UPDATE audit SET actor = 'x' WHERE number = 3", "DELETE FROM audit WHERE number = 1", "DELETE FROM audit"],
)
def test_a_changed_audit_log_is_found_out(stored, tampering):
    path, identity = stored
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(tampering)
    with pytest.raises(BrokenChainError):
        list(Store(path, identity).audit_entries())


def test_the_audit_command_finds_a_log_that_was_cut_short_of_a_known_end(stored):
    path, identity = stored
    audit = partial(opticnerve, "audit", "--identity", identity.folder, "--state", path.parent)
    end = audit().stdout.split()[-1]
    assert audit("--since", end).returncode == 0
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM audit WHERE number > 400")
    assert audit("--since", end).returncode == 1


def test_a_store_or_spool_opens_only_under_its_own_key_and_format(stored, tmp_path):
    path, identity = stored
    other = Site(tmp_path / "other").identity("region", "cloud")
    with pytest.raises(SecurityError, match="another identity"):
        Store(path, other)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(SecurityError, match="format 2"):
        Store(path, identity)
    vault = identity.vault("spool")
    with closing(Spool(tmp_path / "spool", vault, 100)), pytest.raises(SecurityError, match="in use"):
        Spool(tmp_path / "spool", vault, 100)
    with pytest.raises(SecurityError, match="another identity"):
        Spool(tmp_path / "spool", other.vault("spool"), 100)
    with pytest.raises(SecurityError, match="holds no spool"):
        Spool(tmp_path, vault, 100)


def test_a_spool_is_encrypted_and_sets_aside_only_what_is_damaged(tmp_path):
    vault = Site(tmp_path).identity("ward1").vault("spool")
    folder = tmp_path / "spool"
    with closing(Spool(folder, vault, 1000)) as spool:
        for request in range(3):
            spool.put(request, b"a plaintext retina", CaptureMetadata(-request, "raw", 18, "Jane Doe.jpg"))
    assert not any(word in path.read_bytes() for word in (b"plaintext", b"Jane") for path in folder.iterdir())
    (folder / f"{1:016x}.capture").write_bytes(b"\0\0\0\5torn")
    spool = Spool(folder, vault, 1000)
    assert (list(spool.unanswered), spool.get(2), 1 in spool) == ([2, 0], b"a plaintext retina", False)


def test_a_full_disk_refuses_new_captures_and_keeps_the_old(tmp_path):
    script = f"""
import subprocess, pathlib, pytest
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.security.vault import Vault
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "small", "{tmp_path}"], check=True)
spool = Spool(pathlib.Path("{tmp_path}"), Vault(b"", ""), 2**30)
put = lambda request: spool.put(request, bytes(100_000), CaptureMetadata(0, "raw", 100_000))
put(0)
put(1)
pytest.raises(OSError, put, 2).match("No space")
assert [spool.get(request) for request in spool.unanswered] == [bytes(100_000)] * 2
spool.mark_answered(0)
put(2)
"""
    done = subprocess.run(["unshare", "--map-root-user", "--mount", sys.executable, "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_pki_issues_renews_and_revokes_and_a_reissued_camera_still_opens_its_spool(tmp_path):
    pki = partial(opticnerve, "pki", cwd=tmp_path)
    folder = tmp_path / "pki/ward1"
    issue = partial(pki, "issue", "ward1", "--role", "camera", "--slice", "urgent", "--days", 2)
    assert [pki("init").returncode, issue().returncode, pki("init").returncode, issue().returncode] == [0, 0, 2, 2]
    first = Identity(folder)
    assert first.principal == Principal("ward1", "camera", "urgent", 55, 1)
    fingerprint = first.vault("spool").fingerprint
    assert pki("renew", "ward1").returncode == 0
    assert Identity(folder).principal == first.principal
    assert Identity(folder).certificate.not_valid_after_utc > first.certificate.not_valid_after_utc
    assert [pki("revoke", "ward1").returncode, pki("renew", "ward1").returncode, issue().returncode] == [0, 2, 0]
    assert [line.split()[-1] for line in pki("list").stdout.strip().splitlines()[1:]] == ["revoked", "revoked", "valid"]
    assert Identity(folder).vault("spool").fingerprint == fingerprint
    assert "--5qi" in pki("issue", "van1", "--role", "camera", "--slice", "vans").stderr
    assert "not a valid name" in pki("issue", "../van1", "--role", "camera").stderr
    (folder / "key.pem").chmod(0o644)
    with pytest.raises(SecurityError, match="chmod 600"):
        Identity(folder)
