"""HOST:PORT, as users write it."""

import re
import socket
from typing import NamedTuple

from .errors import InputError

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, usual_port: int) -> "Address":
        """A port alone is on loopback."""
        pattern = r"(?:\[([\da-fA-F:.]+)\]|([A-Za-z0-9_.-]*))(?::(\d{1,5}))?"
        match = re.fullmatch(pattern, f":{text}" if text.isdecimal() else text)
        if not (text and match) or int(match[3] or 0) > 65535:
            raise InputError(
                f"{text!r} is no address: expected HOST:PORT, as in cloud.example:{usual_port} or [::1]:{usual_port}"
            )
        return cls(match[1] or match[2] or LOOPBACK, int(match[3] or usual_port))

    def listen(self, option: str) -> socket.socket:
        try:
            return socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"{option} {self}: {str(error.strerror).partition(' (')[0]}") from None
