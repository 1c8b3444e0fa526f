"""Limits on the size of input, all far above what real data needs, and their errors."""

from summarize.runtime.errors import UserError

RECORD_CHARACTERS = 10_000_000
NESTING = 100
PIPE_BYTES = 1_000_000_000
# Compressed data may expand to its allowance, or to this many times its size if that is more.
EXPANSION = 100
ALLOWANCE = 200_000_000
# A workbook's XML takes far more memory than its size, and its table of texts is held whole.
WORKBOOK_ALLOWANCE = 50_000_000
WORKBOOK_BYTES = 2_000_000_000


def too_long(place: str) -> UserError:
    return UserError(
        f"{place}: the record is longer than the limit of {RECORD_CHARACTERS:,} characters. Look "
        "for a missing quote or line end, or shorten it."
    )


def too_deep(place: str) -> UserError:
    return UserError(
        f"{place}: the record is nested deeper than the limit of {NESTING} levels. Flatten it."
    )


def check_expansion(name: str, packed: int, expanded: int, allowance: int = ALLOWANCE) -> None:
    """Refuse a file whose `packed` bytes have `expanded` too far."""
    if expanded > max(allowance, EXPANSION * packed):
        raise UserError(
            f"{name} expands past the limit of {allowance // 10**6} MB or {EXPANSION} times its "
            "size, whichever is more. If it is real data, save it as plain JSON Lines or CSV."
        )
