"""The twin's TCP, which follows that of Linux 6.12 with its default settings. Names are the kernel's and the RFCs'.

Sequence numbers count segments and not bytes, as a segment is never cut or joined once it has been sent.
"""
