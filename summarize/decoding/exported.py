"""Decoding with a model that `summarize export` wrote for CTranslate2. No torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from summarize.config import Decoding, Inference
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.standalone import StandaloneVocabulary
from summarize.decoding.limits import Ranked, beams_for, check_length_penalty, check_search
from summarize.models.extras import import_ctranslate2
from summarize.runtime.errors import UserError
from summarize.runtime.processes import Processes

_SOURCE_TOKENS_A_BATCH = 4096


class ExportedEngine:
    """Decodes with CTranslate2, by the settings that were saved with the export."""

    def __init__(
        self,
        folder: Path,
        extras: dict[str, Any],
        asked: Inference,
        processes: Processes,
        candidates: int,
    ) -> None:
        ctranslate2, export = import_ctranslate2(), extras["export"]
        if processes.count > 1:
            raise UserError("An exported model runs in one process. Start it without a launcher.")
        if asked.precision != "auto":
            raise UserError(
                "An exported model's precision is set by `export --quantization`. "
                "Leave out --precision."
            )
        if asked.rerank:
            raise UserError(
                "An exported model does not rerank. Name its run, or leave --rerank out."
            )
        if asked.source_language or asked.target_language:
            raise UserError("An exported model has no languages to choose from. Leave them out.")
        given = asked.model_dump(include=set(Decoding.model_fields), exclude_none=True)
        chosen = export["decoding"] | given
        chosen["beams"], self._candidates = (
            beams_for(candidates, asked, chosen["beams"]),
            candidates,
        )
        for side, positions in export["positions"].items():
            if positions and chosen[f"max_{side}_length"] > positions:
                raise UserError(
                    f"This model has {positions:,} positions. Lower --max-{side}-length."
                )
        check_search(asked, chosen["beams"], chosen["min_length"], chosen["max_target_length"])
        check_length_penalty(chosen["length_penalty"], chosen["max_target_length"])

        self._vocabulary = StandaloneVocabulary(folder / "tokenizer.json", export["vocabulary"])
        limits = (chosen["max_source_length"], chosen["max_target_length"])
        self.codec = Codec(
            self._vocabulary, chosen["prefix"], *limits, extras.get("source_template")
        )
        self.name = f"ctranslate2-{export['quantization']}"
        self.settings = chosen | {"engine": self.name}
        self._first_token: int | None = export["forced_first_token"]
        self._first_token_once: bool = export.get("first_token_once", False)
        # CTranslate2 stops once `beams * patience` hypotheses have ended. At 1, short and unlikely
        # ones can fill the list while the best is still being written.
        self._patience = 1 if export["early_stopping"] else 2
        self._max_tokens = asked.max_tokens or _SOURCE_TOKENS_A_BATCH
        # A GPU only when asked: CTranslate2 finds one even where its CUDA libraries are missing.
        device = "cpu" if asked.device == "auto" else asked.device
        try:
            self._translator = ctranslate2.Translator(
                str(folder), device, compute_type=export["quantization"]
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"CTranslate2 cannot run {folder} on {device}: {error}. "
                "Use --device cpu, or export it again."
            ) from error

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        order = sources.longest_first()
        while order:
            count = max(1, self._max_tokens // int(sources.lengths[order[0]]))
            rows, order = order[:count], order[count:]
            outputs = self._translate([sources[row].tolist() for row in rows])
            yield dict(zip(rows, outputs, strict=True))

    def _translate(self, sources: list[list[int]]) -> list[Ranked]:
        settings, backend = self.settings, self._vocabulary.backend
        start = None if self._first_token is None else [backend.id_to_token(self._first_token)]
        results = self._translator.translate_batch(
            [[backend.id_to_token(token) for token in source] for source in sources],
            [start] * len(sources) if start else None,
            suppress_sequences=[start * 2] if start and self._first_token_once else None,
            beam_size=settings["beams"],
            num_hypotheses=self._candidates,
            patience=self._patience,
            length_penalty=settings["length_penalty"],
            no_repeat_ngram_size=settings["no_repeat_ngram_size"],
            # transformers counts the start token in `min_length`.
            min_decoding_length=max(0, settings["min_length"] - 1),
            max_decoding_length=settings["max_target_length"],
            max_input_length=0,
            return_end_token=True,
        )
        return [
            [
                [token for token in map(backend.token_to_id, tokens) if token is not None]
                for tokens in found.hypotheses
            ]
            for found in results
        ]
