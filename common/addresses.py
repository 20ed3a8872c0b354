"""Parses the HOST:PORT addresses that users give, and listens on them."""

import re
import socket
from typing import NamedTuple

from .errors import InputError

LOOPBACK = "127.0.0.1"
_HOST_AND_PORT = r"(?:\[(?P<ipv6>[\da-fA-F:.]+)\]|(?P<host>[A-Za-z0-9_.-]*))(?::(?P<port>\d{1,5}))?"
_MAX_PORT = 65535


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, default_port: int) -> "Address":
        """Parse HOST:PORT, HOST or PORT. A port alone is on loopback."""
        match = re.fullmatch(_HOST_AND_PORT, f":{text}" if text.isdecimal() else text)
        if not text or not match or int(match["port"] or 0) > _MAX_PORT:
            examples = f"cloud.example:{default_port} or [::1]:{default_port}"
            raise InputError(f"{text!r} is not an address: expected HOST:PORT, as in {examples}")
        return cls(match["ipv6"] or match["host"] or LOOPBACK, int(match["port"] or default_port))

    def listen(self, option: str) -> socket.socket:
        """Return a listening TCP socket. An error names `option`, the command-line option that gave the address."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family)
        except OSError as error:
            reason = str(error.strerror).partition(" (")[0]
            raise InputError(f"{option} {self}: {reason}") from None
