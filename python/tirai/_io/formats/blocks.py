"""Writes the blocks of bytes that the cores have made."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

_BYTES_A_SYNC = 2**24


def write_blocks(file: BinaryIO, blocks: Iterable[memoryview]) -> None:
    """The disk takes the first blocks while the next are made, so the commit waits for few."""
    with ThreadPoolExecutor(1, "tirai-sync") as disk:
        syncing, unsynced = disk.submit(lambda: None), 0
        for block in blocks:
            unsynced += file.write(block)
            if unsynced >= _BYTES_A_SYNC and syncing.done():
                syncing.result()
                syncing, unsynced = disk.submit(os.fsync, file.fileno()), 0
        syncing.result()
