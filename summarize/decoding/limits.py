"""Decoding settings that contradict each other, whichever engine is to follow them."""

from summarize.config import Decoding
from summarize.errors import UserError


def check_search(asked: Decoding, beams: int, min_length: int, max_target_length: int) -> None:
    if beams == 1 and asked.length_penalty not in (None, 1.0):
        raise UserError("--length-penalty needs a beam search. Raise --beams, or leave it out.")
    if min_length > max_target_length:
        raise UserError(
            f"--min-length is {min_length}, above --max-target-length {max_target_length}. "
            "Lower the one, or raise the other."
        )
