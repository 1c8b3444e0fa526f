"""ProphetNet."""

from summarize.models.families.base import Family


class ProphetNet(Family):
    model_types = ("prophetnet",)

    def positions(self, side: str) -> int | None:
        # They count from after the padding token's id, and the decoder looks one further ahead.
        unused = self.config.pad_token_id + (1 if side == "source" else 2)
        return self.config.max_position_embeddings - unused
