import ast
import os
import shutil
import subprocess
import sys
import tomllib
from functools import cache, partial
from itertools import permutations
from unittest.mock import Mock

import networkx
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc
from support import ROOT, read_results, write

from opticnerve.proto import wire_pb2, wire_pb2_grpc

NODES = {"security", "proto", "retina"}
MAY_IMPORT = {  # besides `common`
    "common": set(),
    "dataplane": set(),
    "security": set(),
    "retina": set(),
    "proto": {"security"},
    "topologies": {"dataplane"},
    "controller": {"security", "dataplane", "topologies"},
    "edge": NODES,
    "cloud": NODES | {"edge"},
    "screening": {"proto", "retina", "edge", "cloud"},
    "training": {"proto", "retina", "edge", "cloud"},
    "experiments": NODES | {"edge", "cloud", "screening", "dataplane", "topologies", "controller"},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in (*MAY_IMPORT, "cli")
    for path in (ROOT / package).rglob("*.py")
    if "_pb2" not in path.name
}


@cache
def imports_of(module):
    """Return all that a module imports, wherever in it. Our own modules are named without `opticnerve.`."""
    package = MODULES[module].relative_to(ROOT).parts[:-1]
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            source = ".".join([*base, *filter(None, [node.module])])
            for alias in node.names:
                submodule = f"{source}.{alias.name}".lstrip(".")
                found.add(submodule if submodule in MODULES else source)
    return found


def imported_by(package):
    inside = [module for module in MODULES if f"{module}.".startswith(f"{package}.")]
    assert inside, f"there is no {package}"
    return set().union(*map(imports_of, inside))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    used = {name.partition(".")[0] for name in imported_by(package)}
    assert "opticnerve" not in used, "import relatively"
    assert used & {*MAY_IMPORT, "cli"} <= MAY_IMPORT[package] | {"common", package}


def test_no_modules_import_each_other_in_a_circle():
    graph = networkx.DiGraph((module, used) for module in MODULES for used in imports_of(module) & MODULES.keys())
    assert list(networkx.simple_cycles(graph)) == []


def test_the_parts_of_experiments_import_each_other_one_way():
    parts = [f"experiments.{path.parent.name}" for path in (ROOT / "experiments").glob("*/__init__.py")]
    graph = networkx.DiGraph(
        (part, other)
        for part, other in permutations(parts, 2)
        if any(f"{name}.".startswith(f"{other}.") for name in imported_by(part))
    )
    assert list(networkx.simple_cycles(graph)) == []


@pytest.mark.parametrize(
    "core", ["dataplane", "controller.policy", "edge.failover", "cloud.dispatcher", "cloud.backlog"]
)
def test_a_core_does_no_io_and_reads_no_clock(core):
    used = {name.partition(".")[0] for name in imported_by(core)}
    assert not used & {"asyncio", "grpc", "os", "os_ken", "pathlib", "simpy", "socket", "threading", "time"}


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {f"opticnerve.{name}" for name, path in MODULES.items() if path.name == "__init__.py"}


def test_generated_stubs_match_the_contract(tmp_path):
    assert protoc.main(["protoc", f"-I{ROOT}/proto", f"-o{tmp_path}/set", "wire.proto"]) == 0
    (written,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    generated = type(written).FromString(wire_pb2.DESCRIPTOR.serialized_pb)

    def fields(file):
        return [(kind.name, f.name, f.number, f.type, f.label) for kind in file.message_type for f in kind.field]

    assert fields(written) == fields(generated), "run `make proto`"
    for service in written.service:
        stub = getattr(wire_pb2_grpc, f"{service.name}Stub")(Mock())
        assert set(vars(stub)) == {method.name for method in service.method}, "run `make proto`"


@pytest.mark.parametrize("module", ["retina.segmenter", "training.export"])
def test_onnx_runtime_is_told_not_to_phone_home_before_it_loads(module):
    spy = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True) is None and os._exit(0))\n"
        f"import opticnerve.{module}"
    )
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", spy], env=clean, capture_output=True, text=True).stdout == "1\n"


def install_elsewhere(tmp_path, **variables):
    """Install a copy of the source in `site`, and return the options with which a process uses that."""
    source, site = tmp_path / "source", tmp_path / "site"
    for name in (*MAY_IMPORT, "cli"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "_compiled"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source]
    subprocess.run(install, check=True, env=os.environ | variables)
    shutil.rmtree(source)
    (site / "torch.py").write_text("raise ImportError('a plain install has no torch')")
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "capture_output": True, "text": True}


@pytest.mark.switches
def test_the_wheel_runs_the_main_job_elsewhere_without_torch(tmp_path):
    options = install_elsewhere(tmp_path)
    site = tmp_path / "site"
    where = "import opticnerve.cloud.models as models; print(models.WEIGHTS)"
    assert subprocess.run([sys.executable, "-c", where], **options).stdout.startswith(str(site))
    run_doctor = partial(subprocess.run, [site / "bin" / "opticnerve", "doctor"], **options)
    assert "ok      compiled data plane" in run_doctor().stdout
    write(tmp_path, "raise SystemExit('a file of the user was imported')", "grpc.py")
    run = [site / "bin" / "opticnerve", "run", "rural-clinic", "--set", "duration=3s", "--out", "out"]
    done = subprocess.run(run, **options)
    assert "Report: out/report.html" in done.stdout, done.stderr
    summary, rows = read_results(tmp_path / "out")
    assert summary["requests"]["answered"] == len(rows) > 0

    # An edit is never masked by the build.
    with (site / "opticnerve/dataplane/constants.py").open("a") as source:
        source.write("EDITED = True\n")
    edited = "from opticnerve.dataplane.constants import EDITED; print(EDITED)"
    assert subprocess.run([sys.executable, "-c", edited], **options).stdout == "True\n"
    assert "runs interpreted" in run_doctor().stdout


@pytest.mark.slow
def test_it_installs_with_no_compiler_and_doctor_says_so(tmp_path):
    options = install_elsewhere(tmp_path, CC=str(tmp_path / "no-such-compiler"))
    command = tmp_path / "site/bin/opticnerve"
    assert "runs interpreted" in subprocess.run([command, "doctor"], **options).stdout
    done = subprocess.run([command, "run", write(tmp_path), "--backend", "simulate", "--out", "out"], **options)
    assert (done.returncode, "runs interpreted" in done.stderr) == (0, True)
