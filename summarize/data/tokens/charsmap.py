"""Taking rules out of a SentencePiece normalizer, which comes as a compiled table.

The table is the size of a trie in bytes, the trie, and the texts that its keys are replaced by. The
trie is a double array of the darts-clone library, over the keys' UTF-8.
"""

from collections.abc import Iterable

import numpy as np

_HAS_LEAF = 1 << 8
_LABEL = 1 << 31 | 0xFF


def without_rules(charsmap: bytes, characters: Iterable[str]) -> bytes:
    """Return the table of a normalizer that leaves these characters as they are."""
    edited = bytearray(charsmap)
    units = np.frombuffer(edited, "<u4", int.from_bytes(edited[:4], "little") // 4, offset=4)
    for character in characters:
        at = 0
        for byte in character.encode():
            at ^= _offset(int(units[at])) ^ byte
            if at >= len(units) or int(units[at]) & _LABEL != byte:
                break
        else:
            units[at] = int(units[at]) & ~_HAS_LEAF
    return bytes(edited)


def _offset(unit: int) -> int:
    return (unit >> 10) << ((unit & 1 << 9) >> 6)
