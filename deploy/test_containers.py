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
import yaml
from retries import until_trustworthy

from opticnerve.security.authority import Authority
from opticnerve.security.identity import Principal

HERE = Path(__file__).parent
ENGINE = os.environ.get("CONTAINER_ENGINE", "podman")
# Podman's own limits may be above those that this process has, and crun refuses a mix of cgroup versions.
FLAGS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=8192:8192", *["--runtime=runc"] * (ENGINE == "podman")]
RESTRICTED = [*FLAGS, "--read-only", "--tmpfs=/tmp", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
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
def build_flags(tmp_path_factory):
    base = os.environ.get("CONTAINER_BASE", "localhost/opticnerve-test-base")
    if "CONTAINER_BASE" not in os.environ and not engine("images", "--quiet", base):
        bootstrap(base, tmp_path_factory.mktemp("base"))
    return [*FLAGS, f"--build-arg=BASE={base}", "--network=host"]


@pytest.fixture(scope="session")
def build(build_flags):
    def image(target):
        tag = f"localhost/opticnerve-test-{target}"
        engine("build", *build_flags, f"--file={HERE}/Containerfile", f"--target={target}", "--tag", tag, HERE.parent)
        return tag

    return image


def commit(repository):
    """Commit all that is in a folder, and return the commit's hash."""
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=Change"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.fixture(scope="session")
def run_ci_job(build_flags, tmp_path_factory):
    """Return a function that runs an example's commands in a user's repository, as its CI service would."""
    published = tmp_path_factory.mktemp("published") / "opticnerve"
    shutil.copytree(HERE.parent, published, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"))
    commit(published)
    runner = {
        "OPTICNERVE_URL": published.as_uri(),
        "CONTAINER_ENGINE": ENGINE,
        "CONTAINER_IMAGE": "localhost/opticnerve-test-scenario",
        "CONTAINER_FLAGS": " ".join(FLAGS),
        "CONTAINER_BUILD_FLAGS": " ".join(build_flags),
    }

    def run(repository, commands, variables):
        def attempt():
            for leftover in (".opticnerve", "results"):
                shutil.rmtree(repository / leftover, ignore_errors=True)
            script = ["sh", "-ec", "\n".join(commands)]
            done = subprocess.run(
                script, cwd=repository, env=os.environ | variables | runner, capture_output=True, text=True
            )
            return done, done.stdout.partition("Untrustworthy")[2]

        return until_trustworthy(attempt)

    return run


def scenario_with(repository, delay, duration="10s"):
    text = (HERE / "budget.yaml").read_text()
    (repository / "scenario.yaml").write_text(text.replace("8ms", delay).replace("10s", duration))
    return commit(repository)


def test_the_github_example_fails_a_regression_that_is_within_its_budget(run_ci_job, tmp_path):
    workflow = yaml.safe_load((HERE / "github-actions.yml").read_text())
    commands = [step["run"] for step in workflow["jobs"]["budget"]["steps"] if "run" in step]
    before = scenario_with(tmp_path, "8ms")
    scenario_with(tmp_path, "25ms")
    done = run_ci_job(tmp_path, commands, workflow["env"] | {"BASELINE": before})
    assert (done.returncode, "A significant regression" in done.stdout) == (1, True), done.stdout + done.stderr
    assert "<failure" not in (tmp_path / "results/run/junit.xml").read_text()
    assert {path.name for path in (tmp_path / "results").iterdir()} == {"run", "baseline", "comparison"}


@pytest.mark.parametrize(("delay", "duration", "status"), [("8ms", "10s", 0), ("300ms", "3s", 1)])
def test_the_gitlab_example_gates_a_first_push_on_its_budget(run_ci_job, tmp_path, delay, duration, status):
    job = yaml.safe_load((HERE / "gitlab-ci.yml").read_text())["budget"]
    scenario_with(tmp_path, delay, duration)
    done = run_ci_job(tmp_path, job["script"], job["variables"] | {"CI_COMMIT_BEFORE_SHA": "0" * 40})
    assert done.returncode == status, done.stdout + done.stderr
    assert ("<failure" in (tmp_path / job["artifacts"]["reports"]["junit"]).read_text()) == bool(status)
    assert (tmp_path / "results/run/report.html").stat().st_size


def test_the_scenario_image_has_the_compiled_data_plane(build):
    check = "from opticnerve.dataplane import IS_COMPILED; print(IS_COMPILED)"
    assert (
        engine("run", "--rm", *FLAGS, "--network=none", "--entrypoint=python", build("scenario"), "-c", check) == "True"
    )


def test_an_edge_container_gets_its_answer_from_a_cloud_container(build, tmp_path):
    authority = Authority.create(tmp_path / "pki")
    authority.issue(Principal("cloud", "cloud"), ["127.0.0.1"])
    authority.issue(Principal("camera", "camera"))
    for name in ("cloud", "camera/photos"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "camera/photos/eye.jpg").write_bytes((resources.files("skimage") / "data/retina.jpg").read_bytes())
    user = (
        ["--user", f"{os.getuid()}:{os.getgid()}", *["--userns=keep-id"] * (ENGINE == "podman")] if os.getuid() else []
    )
    for path in tmp_path.rglob("*") if not user else ():
        os.chown(path, 10001, 10001)

    def node(name):
        return *RESTRICTED, *user, f"--volume={tmp_path}/pki/{name}:/identity:ro", f"--volume={tmp_path}/{name}:/data"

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
