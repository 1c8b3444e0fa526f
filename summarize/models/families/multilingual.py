"""mBART and its relatives, whose texts carry a token for their language."""

from typing import Any

from summarize.data.tokens.vocabulary import LANGUAGE, Frame, TransformersVocabulary
from summarize.models.families.bart import BartBlocks
from summarize.models.families.base import Family
from summarize.runtime.errors import UserError, suggestion


class Multilingual(Family):
    model_types: tuple[str, ...] = (
        "plbart",
        "m2m_100",
        "nllb-moe",
        "seamless_m4t",
        "seamless_m4t_v2",
    )

    def set_languages(self, tokenizer: Any, source: str | None, target: str | None) -> None:
        if not hasattr(tokenizer, "src_lang"):  # BARThez, for one, is an mBART of one language.
            super().set_languages(tokenizer, source, target)
            return
        added = filter(LANGUAGE.fullmatch, tokenizer.all_special_tokens)
        known = sorted({c.strip("_") for c in (*getattr(tokenizer, "lang_code_to_id", ()), *added)})
        for side, code in (("source", source), ("target", target)):
            if code and code not in known:
                raise UserError(
                    f"This model has no --{side}-language {code}.{suggestion(code, known)} "
                    f"It has: {', '.join(known)}."
                )
        tokenizer.tgt_lang = target or tokenizer.tgt_lang or source or tokenizer.src_lang
        tokenizer.src_lang = source or tokenizer.src_lang

    def correct_frame(self, vocabulary: TransformersVocabulary) -> None:
        """Have the decoder start as in pretraining, which the config often does not say."""
        super().correct_frame(vocabulary)
        tokenizer, (head, tail) = vocabulary.tokenizer, vocabulary.target_frame
        # mBART-25's targets are "text </s> language", and the others' are "language text </s>". In
        # both, the decoder starts from the last token. SeamlessM4T's have that in front as well.
        vocabulary.start_id = tail[-1] if tail else None
        if getattr(tokenizer, "src_lang", None):
            vocabulary.languages = tokenizer.src_lang.strip("_"), tokenizer.tgt_lang.strip("_")
            vocabulary.target_frame = Frame(head[-1:], tail[:1])


class MBart(Multilingual):
    model_types = ("mbart",)
    blocks = BartBlocks
