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


def _os_ken_name(ryu_module: str) -> str:
    return "os_ken" + ryu_module.removeprefix("ryu")


class _RyuAsOsKen(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that gives OS-Ken's modules, which are a fork of Ryu's, for `ryu`.

    Each must be the very same object under both names, or event classes would not match.
    """

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] == "ryu" and importlib.util.find_spec(_os_ken_name(name)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_os_ken_name(module.__name__))


def serve_app(path: Path, host: str, port: int) -> None:
    """Run the application in a file until the process ends, listening for switches in plain TCP."""
    sys.meta_path.insert(0, _RyuAsOsKen())
    app_manager.RyuApp = app_manager.OSKenApp
    exception.RyuException = exception.OSKenException
    cfg.CONF.set_override("observe_links", True)  # This matters only to applications that ask for the topology.
    cfg.CONF.set_override("ofp_listen_host", host)
    cfg.CONF.set_override("ofp_tcp_listen_port", port)
    app.__path__.append(str(path.resolve().parent))  # OS-Ken has dropped Ryu's samples, which others build on.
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
