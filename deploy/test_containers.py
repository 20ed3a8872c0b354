"""Builds the images and runs them. `make test-container` runs this.

CONTAINER_ENGINE is podman (the default) or docker. CONTAINER_BASE names a base image; without it one is made by
debootstrap, which needs root but no registry.
"""

import json
import os
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import pytest

from opticnerve.security.authority import Authority
from opticnerve.security.identity import Principal

HERE = Path(__file__).parent
ENGINE = os.environ.get("CONTAINER_ENGINE", "podman")
# Podman's own limits may be above those that this process has, and crun refuses a mix of cgroup versions.
FLAGS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=8192:8192", *["--runtime=runc"] * (ENGINE == "podman")]
CONFINED = [*FLAGS, "--read-only", "--tmpfs=/tmp", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
TRUSTED = Path("etc/ssl/certs/ca-certificates.crt")


def engine(*words, status=0):
    done = subprocess.run([ENGINE, *map(str, words)], capture_output=True, text=True, timeout=1200)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def bootstrap(name, folder):
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", folder / "root"], check=True, capture_output=True)
    shutil.copy(
        "/" / TRUSTED, folder / "root/etc/host-authorities.crt"
    )  # for a package mirror that only this host trusts
    subprocess.run(
        ["tar", "-C", folder / "root", "--exclude=./var/cache/apt", "-cf", folder / "base.tar", "."], check=True
    )
    engine("import", "--change=ENV PIP_CERT=/etc/host-authorities.crt", folder / "base.tar", name)


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    base = os.environ.get("CONTAINER_BASE", "localhost/opticnerve-test-base")
    if "CONTAINER_BASE" not in os.environ and not engine("images", "--quiet", base):
        bootstrap(base, tmp_path_factory.mktemp("base"))

    def image(target):
        options = f"--file={HERE}/Containerfile", f"--build-arg=BASE={base}", f"--target={target}", "--network=host"
        engine("build", *FLAGS, *options, "--tag", tag := f"localhost/opticnerve-test-{target}", HERE.parent)
        return tag

    return image


def test_a_scenario_in_one_container_gates_on_its_budget(build, tmp_path):
    shutil.copy(HERE / "budget.yaml", tmp_path)
    settings = {"CONTAINER_ENGINE": ENGINE, "CONTAINER_IMAGE": build("scenario"), "CONTAINER_FLAGS": " ".join(FLAGS)}
    for status, changes in ((0, []), (1, ["--set=duration=3s", "--set=topology.links.backhaul.delay=300ms"])):
        for _ in range(3):  # a host stalls now and then, and such a run gives no verdict
            command = [HERE / "run-scenario", "run", "budget.yaml", "--out", "results", *changes]
            done = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True)
            if "Untrustworthy" not in done.stdout:
                break
        assert done.returncode == status, done.stdout + done.stderr
        assert ("<failure" in (tmp_path / "results/junit.xml").read_text()) == bool(status)
        assert (tmp_path / "results/report.html").stat().st_size


def test_an_edge_container_gets_its_answer_from_a_cloud_container(build, tmp_path):
    authority = Authority.create(tmp_path / "pki")
    authority.issue(Principal("cloud", "cloud"), ["127.0.0.1"]), authority.issue(Principal("camera", "camera"))
    for name in ("cloud", "camera/photos"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "camera/photos/eye.jpg").write_bytes((resources.files("skimage") / "data/retina.jpg").read_bytes())
    user = (
        ["--user", f"{os.getuid()}:{os.getgid()}", *["--userns=keep-id"] * (ENGINE == "podman")] if os.getuid() else []
    )
    for path in tmp_path.rglob("*") if not user else ():
        os.chown(path, 10001, 10001)

    def node(name):
        return *CONFINED, *user, f"--volume={tmp_path}/pki/{name}:/identity:ro", f"--volume={tmp_path}/{name}:/data"

    edge = build("edge")
    cloud = engine("run", "--detach", "--network=none", *node("cloud"), build("cloud"), "--identity=/identity")
    try:
        flags = "photos", "--identity=/identity", "--once", "--drain=120s", "--out=results"
        assert "1 answered" in engine("run", "--rm", f"--network=container:{cloud}", *node("camera"), edge, *flags)
        engine("stop", cloud)
        assert engine("inspect", "--format={{.State.ExitCode}}", cloud) == "0"
    finally:
        print(subprocess.run([ENGINE, "logs", cloud], capture_output=True, text=True))
        engine("rm", "--force", cloud)
    assert 0 < json.loads((tmp_path / "camera/answers/eye.jpg.json").read_text())["assessment"]["risk"] < 1
    assert json.loads((tmp_path / "camera/results/summary.json").read_text())["requests"]["answered"] == 1
