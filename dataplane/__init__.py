"""Packets, queues, slice shaping, wired links, the MAC scheduler and the twin's TCP.

Nothing here does I/O or reads a clock. mypyc compiles it, and it gives the same results when it is interpreted. To stay
fast it keeps to classes with fields of concrete types, and avoids tuples, closures and generators for each packet.
"""

from ..common.compiled import use_build

IS_COMPILED = use_build(__name__, __path__[0])
