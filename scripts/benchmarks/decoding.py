"""The same sources and decoding settings, through our engines and through the peers."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers

import summarize
from scripts.benchmarks.turns import Clock, Result, measure, without
from scripts.benchmarks.workloads import Workload
from summarize.config.schema import Inference
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.summarizer import open_engine, predict, search_all
from summarize.models.architectures import architecture_of
from summarize.models.loading import open_model
from summarize.runtime.processes import Processes
from summarize.workflows.export import export

Decoder = Callable[[Ragged], list[list[int]]]


def ours(model: str, device: str, precision: str = "auto") -> Decoder:
    """The plain search, which gives the texts of `generate`."""
    asked = Inference(device=device, precision=precision, guard=False)
    return partial(search_all, open_engine(model, asked, Processes()))


def guarded(model: str, device: str, precision: str) -> Decoder:
    engine = open_engine(
        model, Inference(device=device, precision=precision, guard=True), Processes()
    )
    encode = partial(engine.codec.vocabulary.encode, target=True)
    return lambda sources: encode([found.text for found in predict(engine, sources)])


def generate(
    name: str, device: str, batch_size: int, by_length: bool, dtype: torch.dtype = torch.float32
) -> Decoder:
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would plan anew for each length.
    architecture = architecture_of(transformers.AutoConfig.from_pretrained(name))
    model = architecture.auto_class.from_pretrained(name, dtype=dtype).to(device)

    def decode(sources: Ragged) -> list[list[int]]:
        order, found = np.argsort(sources.lengths) if by_length else np.arange(len(sources)), {}
        for start in range(0, len(order), batch_size):
            batch = sources.take(rows := order[start : start + batch_size])
            # A prompt is padded on the left, and comes back before its summary.
            mask = batch.mask() if architecture.has_encoder else batch.mask()[:, ::-1].copy()
            ids = np.full(mask.shape, model.generation_config.pad_token_id)
            ids[mask] = batch.ids
            outputs = model.generate(
                input_ids=torch.tensor(ids, device=device),
                attention_mask=torch.tensor(mask, device=device).long(),
            )
            summaries = outputs if architecture.has_encoder else outputs[:, ids.shape[1] :]
            found |= zip(rows.tolist(), summaries.tolist(), strict=True)
        return [found[row] for row in range(len(sources))]

    return decode


def ctranslate2_alone(name: str, converted: str) -> Decoder:
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    config = transformers.GenerationConfig.from_pretrained(name)
    translator = ctranslate2.Translator(converted, intra_threads=torch.get_num_threads())
    first = config.forced_bos_token_id

    def decode(sources: Ragged) -> list[list[int]]:
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(sources[i].tolist()) for i in range(len(sources))],
            None if first is None else [tokenizer.convert_ids_to_tokens([first])] * len(sources),
            max_batch_size=32,
            beam_size=config.num_beams,
            min_decoding_length=max(0, config.min_length - 1),
            max_decoding_length=config.max_length - 1,
            no_repeat_ngram_size=config.no_repeat_ngram_size or 0,
        )
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return decode


def run(make: Callable[[], Decoder], workload: Workload, rounds: int, clock: Clock) -> None:
    decode, sources = make(), workload.pairs.sources
    shares = [sources.take(rows) for rows in np.array_split(np.arange(len(sources)), rounds)]
    if workload.device == "cuda":
        decode(shares[0])
    for share in shares:
        clock.begin()
        clock.result.outputs += decode(share)
        clock.end(len(share))


def compare(
    workload: Workload,
    rounds: int,
    scratch: Path,
    precision: str | None,
    skip: Sequence[str],
    apart: bool,
) -> str:
    """Return the table. Without a `precision`, a system is in float32 unless its name says."""
    model, device = workload.model, workload.device
    stock = partial(
        generate, model, device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32
    )
    # 8 is the trainer's default. On a GPU, the sorted peer also gets a batch that suits a GPU.
    makers = {
        "generate, file order": partial(stock, 8, False),
        "generate, sorted": partial(stock, 128 if device == "cuda" else 8, True),
        "summarize": partial(ours, model, device, precision or "auto"),
        "summarize, guarded": partial(guarded, model, device, precision or "auto"),
    }
    if device == "cuda":
        del makers["generate, file order"]  # On a large model it would take most of the time.
        if not precision:
            makers["generate, sorted, bf16"] = partial(stock, 128, True, dtype=torch.bfloat16)
            makers["summarize, bf16"] = partial(ours, model, device, "bf16")
    elif workload.has_encoder and find_spec("ctranslate2") and open_model(model).family.exported_as:
        for kind in ("float32", "int8"):
            export(model, scratch / kind, kind, rerank=False, overwrite=True)
        makers["CTranslate2, float32"] = partial(ctranslate2_alone, model, str(scratch / "float32"))
        makers["summarize, exported int8"] = partial(ours, str(scratch / "int8"), device)
    systems = {name: partial(run, make, workload, rounds) for name, make in makers.items()}
    results = measure(without(systems, skip), rounds, device, apart)
    lines = [table(results, workload)]
    if {"summarize", "generate, sorted"} <= results.keys():
        ratio = results["summarize"].ratio_to(results["generate, sorted"])
        lines.append(f"Against sorted `generate`, summarize is faster by {ratio}.")
    return "\n\n".join(lines)


def table(results: dict[str, Result], workload: Workload) -> str:
    """Each system against the first."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.model)
    stock = next(iter(results.values()))
    lines = [
        "| system | seconds | speed against the first | same texts | ROUGE-L | peak GiB |",
        "|---|---|---|---|---|---|",
    ]
    for name, result in results.items():
        texts, expected = (
            [tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in r.outputs]
            for r in (result, stock)
        )
        same = sum(a == b for a, b in zip(texts, expected, strict=True))
        rouge = (
            f"{summarize.score(texts, workload.references)['rougeL']['f1']:.2f}"
            if workload.references
            else ""
        )
        ratio = "" if result is stock else result.ratio_to(stock)
        lines.append(
            f"| {name} | {sum(result.seconds):.2f} | {ratio} | {same} of {len(texts)} | {rouge} "
            f"| {result.peak_gib:.1f} |"
        )
    return "\n".join(lines)
