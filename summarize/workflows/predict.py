"""`predict`: summarize any number of texts, in constant memory.

The input is read twice: once to check all of it, and then a chunk at a time to summarize it.
"""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from summarize.config import Inference, Reading
from summarize.data import fields
from summarize.data.columns import Column, Lines, Record, find_column
from summarize.data.predictions import Output, check_destination
from summarize.data.source import Source
from summarize.decoding.summarizer import Stream, open_engine
from summarize.runs.run import Run
from summarize.runtime.formatting import describe
from summarize.runtime.logging import log, progress, quietly
from summarize.runtime.processes import join

# For each process. A chunk is sorted by length, and larger ones gain little from that.
_RECORDS_AT_ONCE = 2048
_CHARACTERS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Request:
    """What `predict` was asked. With neither `text` nor `data`, it reads standard input."""

    model: str
    text: str | None
    data: str | None
    out: Path | None
    candidates: int | None
    reading: Reading
    asked: Inference


class _Input:
    """The texts to summarize, checked and counted, and the output that suits their fields."""

    def __init__(self, request: Request) -> None:
        if request.out is not None:
            check_destination(request.out, request.data)
        self._request, self.count, names = request, 0, dict[str, None]()
        self._column = None if request.text is not None else _column(request)
        for record in self._records():
            self.count += 1
            names |= dict.fromkeys(record.row)
        source = self._column.field if self._column else None
        self.output = Output(request.out, list(names) if source else [], source, request.candidates)

    def _records(self) -> Iterator[Record]:
        if self._column is not None:
            return self._column.records()
        typed = io.BytesIO(os.fsencode(self._request.text or ""))
        lines = Source("--text", typed, self._request.reading.encoding).lines()
        return iter([Record(["\n".join(line.rstrip("\r\n") for line in lines)], {})])

    def chunks(self, processes: int) -> Iterator[list[Record]]:
        """Yield the records a chunk at a time, and then empty chunks for ever."""
        records = self._records()
        while True:
            chunk, size = [], 0
            with quietly():  # The first reading has said it all.
                for record in records:
                    chunk.append(record)
                    size += len(record.texts[0])
                    if max(len(chunk) / _RECORDS_AT_ONCE, size / _CHARACTERS_AT_ONCE) >= processes:
                        break
            yield chunk


def _column(request: Request) -> Column:
    reading, run = request.reading, Run.at(request.model)
    own = run.read_config().source_field if run else None
    want = fields.source(reading.source_field, own)
    if request.data is not None:
        return find_column(request.data, want, reading)
    if sys.stdin.isatty():
        log.info("Reading a text a line from the keyboard. End with Ctrl-D.")
    source = Source.of_stream("Standard input", sys.stdin.buffer, reading.encoding)
    return Column([Lines(source)], want, reading)


def run_prediction(request: Request, stdout: TextIO) -> None:
    """Write a summary of each text to --out, or else to `stdout`.

    Only the first process reads and writes. All decode.
    """
    processes = join(request.asked.device)
    with processes.together():
        given = _Input(request) if processes.is_main else None
    with processes.together():
        engine = open_engine(request.model, request.asked, processes, request.candidates or 1)
    log.info(f"Decoding: {describe(engine.settings)}")
    stream, chunk, done = Stream(engine, processes), list[Record](), 0
    with ExitStack() as stack:
        with processes.together():
            if given:
                write, chunks = (
                    stack.enter_context(given.output.open(stdout)),
                    given.chunks(processes.count),
                )
                chunk = next(chunks)
                if given.count > len(chunk):
                    advance = stack.enter_context(progress("texts", given.count))
        while texts := processes.gather([record.texts[0] for record in chunk])[0]:
            predictions = stream(texts)
            with processes.together():
                if given:
                    for record, best in zip(chunk, predictions, strict=True):
                        write(record, [best.text, *best.alternatives])
                    stdout.flush()
                    if (done := done + len(chunk)) < given.count:
                        advance(done, "")
                    chunk = next(chunks)
    stream.warn()
    if given and request.out:
        log.info(f"Wrote the summaries of {given.count:,} text(s) to {request.out}.")
