"""Runs a user's Ryu or OS-Ken application, unmodified, in place of ours."""

import importlib
import importlib.abc
import importlib.util
import sys
import traceback
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from os_ken import app, cfg, exception
from os_ken.base import app_manager
from os_ken.topology import switches  # noqa: F401 - it defines the option observe_links

from ...common.errors import InputError
from ...common.user_code import run_file
from ..openflow.app import start_apps


class _RyuAsOsKen(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """OS-Ken is Ryu under another name. Each `ryu` module must be the very same object, or events would not match."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        ours = name.partition(".")[0] == "ryu" and importlib.util.find_spec(f"os_ken{name[3:]}")
        return ModuleSpec(name, self) if ours else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"os_ken{module.__name__[3:]}")


def serve_app(path: Path, host: str, port: int) -> None:
    """Never returns."""
    sys.meta_path.insert(0, _RyuAsOsKen())
    app_manager.RyuApp, exception.RyuException = app_manager.OSKenApp, exception.OSKenException
    cfg.CONF.set_override("observe_links", True)  # it only matters to apps that ask for the topology
    cfg.CONF.set_override("ofp_listen_host", host)
    cfg.CONF.set_override("ofp_tcp_listen_port", port)
    app.__path__.append(str(path.resolve().parent))  # OS-Ken has dropped Ryu's samples, which others build on
    module = run_file(path)
    if not app_manager.AppManager.get_instance().load_app(module.__name__):
        raise InputError(f"{path}: it defines no RyuApp or OSKenApp")
    try:
        threads = start_apps(module.__name__)
    except Exception as error:
        traceback.print_exc()
        raise InputError(f"{path}: it did not start: {error!r}") from None
    for thread in threads:
        thread.join()
