"""Compiles the data plane with mypyc. All else about the package is in pyproject.toml."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

ROOT = Path(__file__).parent.resolve()
SOURCE = ROOT / "dataplane"
# These are not on any packet's path, and scenarios that hold their classes are pickled.
LEFT_INTERPRETED = {"__init__.py", "parameters.py", "capacity_trace.py"}

build_folder = runpy.run_path(str(ROOT / "common/compiled.py"))["build_folder"]


def compile_into(folder):
    """Compile a copy of the source, which has the name that it is installed under, and move the result there."""
    from mypyc.build import mypycify

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        package = Path("opticnerve/dataplane")
        shutil.copytree(SOURCE, package, ignore=shutil.ignore_patterns("_compiled", "__pycache__"))
        shutil.copytree(ROOT / "common", package.with_name("common"), ignore=shutil.ignore_patterns("__pycache__"))
        (package / "__init__.py").write_text("")
        modules = [str(path) for path in sorted(package.rglob("*.py")) if path.name not in LEFT_INTERPRETED]
        extensions = mypycify(
            ["--explicit-package-bases", *modules],
            opt_level="3",
            debug_level="0",
            group_name="opticnerve.dataplane.core",
        )
        for extension in extensions:
            # Fusing a multiplication with an addition would round differently from the interpreter. Hiding symbols
            # lets small methods be inlined.
            extension.extra_compile_args = [*extension.extra_compile_args, "-ffp-contract=off", "-fvisibility=hidden"]
        command = build_ext(Distribution({"ext_modules": extensions}))
        command.build_lib = "built"
        command.parallel = True
        command.ensure_finalized()
        command.run()
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The last step is a rename, so that half a build is never found.
        Path(shutil.move("built" / package, folder.with_suffix(".partial"))).rename(folder)


class BuildDataPlane(build_ext):
    """Builds the data plane if there is a C compiler. Without one, the package is installed all the same."""

    def run(self):
        if self.inplace or self.editable_mode:
            folder = build_folder(SOURCE)
        else:
            self.run_command("build_py")
            folder = build_folder(Path(self.build_lib).resolve() / "opticnerve/dataplane")
        if folder.exists():
            return
        shutil.rmtree(folder.parent, ignore_errors=True)
        try:
            compile_into(folder)
        except (CCompilerError, ExecError, PlatformError) as error:
            self.warn(f"The data plane could not be compiled, and will run interpreted: {error}")


class PlatformDistribution(Distribution):
    def has_ext_modules(self):
        return True


setup(cmdclass={"build_ext": BuildDataPlane}, distclass=PlatformDistribution)
