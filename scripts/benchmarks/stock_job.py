"""The whole job as transformers' `Seq2SeqTrainer` does it with its defaults.

Nothing of summarize is imported, so its start-up is not charged to the peer. Score the output
with `summarize score --predictions OUT/predictions.txt --references DATA/test.json`.
"""

import argparse
import json
import time
from pathlib import Path


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def main() -> None:
    started = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    # Imported on the clock, as summarize's own start-up is.
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(args.model)

    def encode(name: str) -> list[dict[str, list[int]]]:
        return [
            dict(tokenizer(row["chq"], text_target=row["faq"], max_length=512, truncation=True))
            for row in read(args.data / name)
        ]

    trainer = hf.Seq2SeqTrainer(
        model=model,
        args=hf.Seq2SeqTrainingArguments(
            output_dir=str(args.out), predict_with_generate=True, report_to="none"
        ),
        train_dataset=encode("contrast.noperturb"),
        data_collator=hf.DataCollatorForSeq2Seq(tokenizer, model=model),
        processing_class=tokenizer,
    )
    trainer.train()
    trained = time.perf_counter()

    ids = trainer.predict(encode("test.json"), num_beams=4, max_length=64).predictions
    ids[ids == -100] = tokenizer.pad_token_id
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    lines = "".join(" ".join(text.split()) + "\n" for text in texts)
    (args.out / "predictions.txt").write_text(lines, encoding="utf-8")
    done = time.perf_counter()
    seconds = {"train": trained - started, "decode": done - trained, "total": done - started}
    (args.out / "seconds.json").write_text(json.dumps(seconds))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
