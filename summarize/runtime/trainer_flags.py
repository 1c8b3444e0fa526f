"""Our settings for those of transformers' run_summarization.py and its `Seq2SeqTrainer`.

docs/run_summarization.md has the same in full.
"""


def _by_name(answers: dict[str, str]) -> dict[str, str]:
    return {name: answer for names, answer in answers.items() for name in names.split()}


# transformers' names, and ours. Of several of ours, the first that the command takes is meant.
RENAMED = _by_name(
    {
        "model_name_or_path": "model",
        "dataset_name train_file": "data",
        "dataset_config_name": "data_config",
        "lang": "source_language",
        "forced_bos_token": "target_language",
        "validation_file": "val_data data",
        "test_file": "test_data data",
        "text_column": "source_field",
        "summary_column": "target_field",
        "source_prefix": "prefix",
        "max_eval_samples": "max_val_samples max_test_samples",
        "max_predict_samples": "max_test_samples",
        "num_train_epochs": "epochs",
        "learning_rate": "lr",
        "warmup_steps warmup_ratio": "warmup",
        "label_smoothing_factor": "label_smoothing",
        "activation_checkpointing": "gradient_checkpointing",
        "data_seed": "seed",
        "eval_steps": "validate_every",
        "metric_for_best_model": "select_by",
        "num_beams generation_num_beams": "beams",
        "val_max_target_length generation_max_length": "max_target_length",
        "max_length max_new_tokens": "max_target_length",
        "output_dir": "out",
        "overwrite_output_dir": "overwrite",
        "save_steps": "save_every",
        "report_to": "track",
    }
)

# transformers' names for which no setting of ours takes the same value, and what to do.
EXPLAINED = _by_name(
    {
        "config_name tokenizer_name model_revision": (
            "Put the files that you want in one folder, and name that with --model."
        ),
        "cache_dir": "Set HF_HOME in the environment.",
        "token use_auth_token": "Set HF_TOKEN in the environment.",
        "trust_remote_code": "Leave it out: no remote code runs.",
        "use_fast_tokenizer": "Leave it out: the model's own tokenizer is used.",
        "resize_position_embeddings": (
            "Leave it out: a --max-source-length above the positions is read in windows."
        ),
        "pad_to_max_length group_by_length sortish_sampler ignore_pad_token_for_loss": (
            "Leave it out: padding needs no setting."
        ),
        "preprocessing_num_workers overwrite_cache dataloader_num_workers": (
            "Leave it out: texts are tokenized once at the start, with no cache."
        ),
        "do_train do_eval do_predict predict_with_generate": (
            "Leave it out: `train` trains, validates and tests, and `evaluate` only scores."
        ),
        "per_device_train_batch_size gradient_accumulation_steps": (
            "Use --batch-size, which is the pairs of a whole step on all devices. --max-tokens "
            "decides what fits in one pass."
        ),
        "per_device_eval_batch_size auto_find_batch_size": (
            "Use --max-tokens, which decides what fits in one pass."
        ),
        "optim adafactor": "Set --optimizer to adamw or adafactor.",
        "lr_scheduler_type": "Set --schedule to linear, cosine, constant or inverse-sqrt.",
        "do_sample top_k": "Sample with --temperature or --top-p. There is no top-k.",
        "bf16 bf16_full_eval": "Set --precision to bf16.",
        "fp16 fp16_full_eval": "Set --precision to fp16.",
        "use_cpu no_cuda": "Set --device to cpu.",
        "gradient_checkpointing_kwargs": "Use --gradient-checkpointing, which has no options.",
        "local_rank": "Leave it out: the launcher tells each process its rank.",
        "fsdp fsdp_config deepspeed": "To shard a model, launch with scripts/launch/fsdp.yaml.",
        "eval_strategy evaluation_strategy": "Each epoch is validated, or use --validate-every.",
        "load_best_model_at_end greater_is_better": "The best model by --select-by is always kept.",
        "save_strategy save_total_limit": (
            "One checkpoint is kept. Use --save-every or --save-minutes to say how often."
        ),
        "resume_from_checkpoint": "Use --resume, and name the run with --out.",
        "logging_steps logging_strategy logging_dir": (
            "A run's metrics.jsonl has every step. For a tracker, use --track."
        ),
        "push_to_hub hub_model_id": "Upload the run's model folder with `hf upload`.",
    }
)
