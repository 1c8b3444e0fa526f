"""`predict`: summarize any number of texts, in constant memory.

All of the input is checked first, and then read again a chunk at a time to summarize it.
"""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from summarize.config.schema import Inference, Reading
from summarize.data import fields
from summarize.data.columns import Column, Record, find_column, find_documents
from summarize.data.formats.lines import FILE, read_documents, read_lines, read_text
from summarize.data.outputs import Output, OutputRow, check_destination
from summarize.data.source import Source
from summarize.data.tokens.codec import Codec
from summarize.decoding.shots import choose_shots
from summarize.decoding.summarizer import Stream, check_engines_agree, open_engine
from summarize.evaluation import unsupported
from summarize.evaluation.result import Prediction
from summarize.models.extras import trained_reading
from summarize.reporting.review import ReviewSheet
from summarize.runs.base_model import files_of
from summarize.runs.destinations import check_file, check_review, check_unowned
from summarize.runs.evaluation import brief
from summarize.runtime.errors import UserError
from summarize.runtime.files import note_input, sparing_inputs
from summarize.runtime.logging import counted, describe, log, progress, quietly
from summarize.runtime.processes import join

# For each process. A chunk is sorted by length, and larger ones gain little from that.
_RECORDS_AT_ONCE = 2048
_CHARACTERS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class PredictionRequest:
    """The options of `predict`. With no `text`, `document` or `data`, standard input is read."""

    model: str
    text: str | None
    document: str | None
    data: str | None
    out: Path | None
    candidates: int | None
    reading: Reading
    asked: Inference
    confidence: bool = False
    min_confidence: float | None = None
    overwrite: bool = False
    review: Path | None = None

    @property
    def has_confidence(self) -> bool:
        return self.confidence or self.min_confidence is not None

    def keeps(self, prediction: Prediction) -> bool:
        """Whether a prediction is confident enough to write. A blank summary is not."""
        if self.min_confidence is None:
            return True
        if prediction.confidence is None or not prediction.text.strip():
            return False
        return prediction.confidence >= self.min_confidence


def run_prediction(request: PredictionRequest, stdout: TextIO) -> None:
    """Write a summary of each text to --out, or else to `stdout`.

    Only the first process reads and writes. All decode.
    """
    if request.reading.target_field and not request.asked.decoding.shots:
        raise UserError("`predict` reads summaries only for --shots. Leave --target-field out.")
    processes = join(request.asked.hardware.device)
    with processes.failing_together():
        trained = trained_reading(request.model)
        given = _Input(request, trained) if processes.is_main else None
    with processes.failing_together():
        shots = choose_shots(request.model, request.asked, request.data, request.reading)
        count = request.candidates or 1
        engine = open_engine(request.model, request.asked, processes, count, shots)
    check_engines_agree(engine, processes)
    log.info(f"Decoding: {describe(brief(engine.settings))}")
    stream = Stream(engine, processes, request.has_confidence or bool(request.review))
    tally = _Tally(request)
    chunk, done = list[Record](), 0
    with ExitStack() as stack:
        with processes.failing_together():
            if given:
                write = stack.enter_context(given.output_for(engine.codec).open(stdout))
                chunks = given.chunks(processes.count)
                chunk = next(chunks)
                if given.count > len(chunk):
                    advance = stack.enter_context(progress("texts", given.count))
        while texts := processes.gather([record.texts[0] for record in chunk])[0]:
            predictions = stream(texts)
            with processes.failing_together():
                if given:
                    for row in tally.rows(chunk, predictions):
                        write(row)
                    stdout.flush()
                    if given.review:
                        given.review.add(texts, predictions)
                    if (done := done + len(chunk)) < given.count:
                        advance(done, "")
                    chunk = next(chunks)
        if given and request.out:  # A file may have come there meanwhile.
            check_file(request.out, request.overwrite)
    stream.warn()
    if given:
        tally.report(given)
        if given.review:
            given.review.write()


class _Input:
    """The texts to summarize, checked and counted, and the output that suits their fields."""

    def __init__(self, request: PredictionRequest, trained: Reading) -> None:
        if request.out is not None:
            check_unowned(request.out)
            check_destination(request.out)
        if request.review is not None:
            check_review(request.review, beside=request.out)
        self.review = request.review and ReviewSheet(request.review)
        self.count, names = 0, dict[str, None]()
        with sparing_inputs(filter(None, [request.out])):
            for path in files_of(request.model):
                note_input(path)
            self._column, label = _column(request, trained)
            for record in self._column.records():
                self.count += 1
                names |= dict.fromkeys(record.row)
        if request.out is not None:  # Only now, since --overwrite is no remedy for an input.
            check_file(request.out, request.overwrite)
        used = self._column.fields
        label = label or self._column.id_field
        source = used[0] if used and not self._column.is_filled else None
        kept = list(names) if used or label else []
        self.output = Output(
            request.out, kept, source, request.candidates, label, request.has_confidence
        )

    def output_for(self, codec: Codec) -> Output:
        """Return the output, with a column for cuts if needed. Refuse a source that is too long."""
        if codec.truncate and not self.output.has_fields:
            return self.output
        with quietly():
            for number, record in enumerate(self._column.records(), 1):
                if codec.may_be_too_long(text := record.texts[0].strip()):
                    place = f"Text {number:,}"
                    if codec.sources([text], [place].__getitem__).losses.cut:
                        return replace(self.output, has_cuts=True)
        return self.output

    def chunks(self, processes: int) -> Iterator[list[Record]]:
        """Yield the records a chunk at a time, and then empty chunks for ever."""
        records = self._column.records()
        while True:
            chunk, size = [], 0
            with quietly():  # The first reading has said it all.
                for record in records:
                    chunk.append(record)
                    size += len(record.texts[0])
                    if max(len(chunk) / _RECORDS_AT_ONCE, size / _CHARACTERS_AT_ONCE) >= processes:
                        break
            yield chunk


def _column(request: PredictionRequest, trained: Reading) -> tuple[Column, str | None]:
    """Return the texts, and the field of their file names if they are a folder's documents."""
    reading, encoding, label = request.reading, request.reading.encoding, None
    want = fields.source(reading, trained)
    if request.text is not None:
        if os.path.isfile(request.text):  # noqa: PTH113 (Path's own raises on a long text)
            raise UserError(
                f"--text is the text itself, and {request.text} is a file. To read it, use --data "
                "or --document. To summarize its name, give that on standard input."
            )
        table = read_text(Source("--text", io.BytesIO(os.fsencode(request.text)), encoding))
    elif request.document is not None:
        table = read_text(Source.of_file(Path(request.document).expanduser(), encoding))
    elif request.data is None:
        if sys.stdin.isatty():
            log.info("Reading a text a line from the keyboard. End with Ctrl-D.")
        table = read_lines(Source.of_stream("Standard input", sys.stdin.buffer, encoding), want)
    elif documents := find_documents(request.data, want, reading):
        table, label = read_documents(request.data, documents, encoding), FILE
    else:
        return find_column(request.data, want, reading, trained), None
    return Column([table], want, reading, trained), label


class _Tally:
    """Turns predictions into output rows, and counts them for the closing messages."""

    def __init__(self, request: PredictionRequest) -> None:
        self._request, self._extremes = request, list[float]()
        self._kept = self._marked = self._left_out = 0
        self._seen = self._blank = self._first_blank = 0

    def rows(self, records: list[Record], predictions: list[Prediction]) -> Iterator[OutputRow]:
        """Yield the row of each prediction that is kept."""
        seen = self._extremes + [p.confidence for p in predictions if p.confidence is not None]
        self._extremes = [min(seen), max(seen)] if seen else []
        for record, best in zip(records, predictions, strict=True):
            self._seen += 1
            if not record.texts[0].strip():
                self._blank, self._first_blank = self._blank + 1, self._first_blank or self._seen
            if not self._request.keeps(best):
                continue
            found = unsupported.unsupported(record.texts[0], best.text)
            marks = unsupported.as_json(found, best.left_out, best.doubtful)
            self._kept += 1
            self._marked += bool(marks[unsupported.KEY])
            self._left_out += bool(best.left_out)
            yield OutputRow(
                record,
                [best.text, *best.alternatives],
                best.source_cut_at,
                best.confidence,
                marks | ({"cut_off": True} if best.hit_limit else {}),
                unsupported.readable(found, best.left_out, best.doubtful),
            )

    def report(self, given: _Input) -> None:
        if self._blank:
            log.warning(
                f"{self._blank:,} of {given.count:,} texts are blank, and get no summary. The "
                f"first is text {self._first_blank:,}."
            )
        if self._kept < given.count:
            span = " The confidences run from {:.2f} to {:.2f}." if self._extremes else ""
            log.warning(
                f"Left out {given.count - self._kept:,} of {given.count:,} as unsure or blank "
                f"(--min-confidence).{span.format(*self._extremes)}"
            )
        if self._kept:
            is_unseen = (self._marked or self._left_out) and not given.output.has_fields
            hint = " --out FILE.jsonl says where." if is_unseen else ""
            log.info(unsupported.sentence(self._marked, self._kept, self._left_out) + hint)
        if out := self._request.out:
            log.info(f"Wrote the summaries of {counted(self._kept, 'text')} to {out}.")
