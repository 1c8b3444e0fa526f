"""A tiny model of every family of text encoder-decoder, with its own kind of tokenizer."""

import io
import json
from functools import cache, partial
from pathlib import Path
from string import ascii_lowercase

import sentencepiece
import torch
import transformers

from summarize.models.tiny import word_tokenizer

PAIRS = [("ab cd ef", "gh ij"), ("kl mn", "op"), ("ef kl ab cd", "ij mn gh"), ("op", "cd ab")]
WORDS = sorted({word for pair in PAIRS for text in pair for word in text.split()})
CONTROL = ["<s>", "<pad>", "</s>", "<unk>"]
PIECES = ["▁", *ascii_lowercase, *(f"▁{word}" for word in WORDS)]


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def unigram(kind, control=CONTROL):
    return lambda _: kind(vocab=[(piece, -1.0) for piece in (*control, *PIECES)])


def bpe(kind, control=CONTROL, **more):
    merges = [merge for a, b in WORDS for merge in (("▁", a), (f"▁{a}", b))]
    tokens = [*control, *PIECES, *(f"▁{a}" for a, _ in WORDS)]
    return lambda _: kind(vocab=numbered(tokens), merges=merges, **more)


@cache
def sentencepiece_model():
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*WORDS, "a"]),
        model_writer=(file := io.BytesIO()),
        model_type="word",
        vocab_size=len(WORDS) + 4,
        minloglevel=2,
    )
    return file.getvalue()


def files(folder):
    """A SentencePiece model and a vocabulary, for the tokenizers that are written in Python."""
    (model := folder / "pieces").write_bytes(sentencepiece_model())
    (vocabulary := folder / "numbers").write_text(json.dumps(numbered([*CONTROL, *PIECES])))
    return str(model), str(vocabulary)


def marian(folder):
    model, vocabulary = files(folder)
    return transformers.MarianTokenizer(model, model, vocabulary)


def m2m_100(folder):
    model, vocabulary = files(folder)
    codes = transformers.M2M100Tokenizer(vocabulary, model).lang_code_to_token
    return transformers.M2M100Tokenizer(vocabulary, model, extra_special_tokens=[*codes.values()])


def word_pieces(kind, folder):
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", "[X_SEP]", "a", *WORDS]
    (file := folder / "words").write_text("\n".join(tokens))
    return kind(str(file))


def words(frame):
    return lambda _: word_tokenizer(frame, WORDS)


WIDTH = 32
BART = {"d_model": WIDTH, "max_position_embeddings": 64, "init_std": 0.1} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": WIDTH}.items()
}
T5 = {"d_model": WIDTH, "d_kv": 16, "d_ff": WIDTH, "num_heads": 2, "num_layers": 1}
BERT = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.1,
}
GEMMA = BERT | {"num_key_value_heads": 1, "head_dim": 16, "query_pre_attn_scalar": 16}
SEAMLESS = {k: v for k, v in BART.items() if k not in ("d_model", "init_std")}
SEAMLESS |= {"hidden_size": WIDTH, "initializer_range": 0.1}
PROPHETNET = {"hidden_size": WIDTH, "max_position_embeddings": 64, "init_std": 0.1} | {
    name.format(stack): size
    for stack in ("encoder", "decoder")
    for name, size in {"num_{}_layers": 1, "num_{}_attention_heads": 2, "{}_ffn_dim": WIDTH}.items()
}
LED = {k: v for k, v in BART.items() if k != "max_position_embeddings"} | {
    "attention_window": 4,
    "max_encoder_position_embeddings": 64,
    "max_decoder_position_embeddings": 64,
}
SWITCH = {"num_decoder_layers": 1, "num_experts": 8, "router_jitter_noise": 0.0}
SWITCH |= {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1}
NLLB_MOE = {"num_experts": 8, "encoder_sparse_step": 1, "decoder_sparse_step": 1}
UNTIED = {"tie_word_embeddings": False}

t5_pieces = unigram(partial(transformers.T5Tokenizer, extra_ids=0), ["<pad>", "</s>", "<unk>"])
gemma = bpe(transformers.GemmaTokenizer, ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"])
seamless = bpe(
    transformers.SeamlessM4TTokenizer,
    ["<pad>", "<unk>", "<s>", "</s>"],
    additional_special_tokens=["__eng__", "__fra__", "__deu__"],
)
# By name: the model's type, what makes its tokenizer, and its config.
ZOO = {
    "bart": ("bart", words("bart"), BART),
    "bart-untied": ("bart", words("bart"), BART | UNTIED),
    "bigbird-pegasus": ("bigbird_pegasus", words("t5"), BART),
    "blenderbot": ("blenderbot", words("t5"), BART),
    "blenderbot-small": ("blenderbot-small", lambda _: bare(), BART),
    "bert2bert": ("encoder-decoder", partial(word_pieces, transformers.BertTokenizer), BERT),
    "byt5": ("t5", lambda _: transformers.ByT5Tokenizer(extra_ids=0), T5),
    "fsmt": ("fsmt", words("t5"), BART),
    "led": ("led", words("bart"), LED),
    "longt5": ("longt5", t5_pieces, T5 | {"local_radius": 3}),
    "m2m-100": ("m2m_100", m2m_100, BART),
    "marian": ("marian", marian, BART),
    "mbart": ("mbart", unigram(transformers.MBartTokenizer), BART),
    "mbart-50": ("mbart", unigram(transformers.MBart50Tokenizer), BART),
    "mt5": ("mt5", t5_pieces, T5),
    "mvp": ("mvp", words("bart"), BART),
    "nllb-moe": ("nllb-moe", bpe(transformers.NllbTokenizer), BART | NLLB_MOE),
    "pegasus": ("pegasus", words("t5"), BART),
    "pegasus-x": ("pegasus_x", words("t5"), BART | {"block_size": 4, "num_global_tokens": 2}),
    "plbart": ("plbart", lambda folder: transformers.PLBartTokenizer(files(folder)[0]), BART),
    "prophetnet": (
        "prophetnet",
        partial(word_pieces, transformers.ProphetNetTokenizer),
        PROPHETNET,
    ),
    "seamless-m4t": ("seamless_m4t", seamless, SEAMLESS),
    "seamless-m4t-v2": ("seamless_m4t_v2", seamless, SEAMLESS),
    "switch": ("switch_transformers", t5_pieces, T5 | SWITCH),
    "t5": ("t5", t5_pieces, T5),
    "t5gemma": ("t5gemma", gemma, GEMMA),
    "t5gemma2": ("t5gemma2", gemma, GEMMA),
    "umt5": ("umt5", t5_pieces, T5),
}
LANGUAGES = {
    "m2m-100": ("de", "fr"),
    "mbart": ("de_DE", "fr_XX"),
    "mbart-50": ("de_DE", "fr_XX"),
    "nllb-moe": ("deu_Latn", "fra_Latn"),
    "plbart": ("python", "en_XX"),
    "seamless-m4t": ("deu", "eng"),
    "seamless-m4t-v2": ("deu", "eng"),
}


def bare():
    """A tokenizer that puts no control token around a text, as BlenderbotSmall's does."""
    tokenizer = word_tokenizer("t5", WORDS)
    tokenizer.backend_tokenizer.post_processor = None
    return tokenizer


def config_of(kind, tokenizer, shape):
    size, end = max(tokenizer.get_vocab().values()) + 1, tokenizer.eos_token_id
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": end}
    shape = shape | ids | {"vocab_size": size}
    if kind == "encoder-decoder":
        both = (transformers.BertConfig(**shape) for _ in range(2))
        return transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*both)
    if kind == "t5gemma":
        return transformers.T5GemmaConfig(encoder=dict(shape), decoder=dict(shape), vocab_size=size)
    if kind == "t5gemma2":
        vision = BERT | {"image_size": 4, "patch_size": 2}
        encoder = {"text_config": dict(shape), "vision_config": vision, "mm_tokens_per_image": 4}
        return transformers.T5Gemma2Config(encoder=encoder, decoder=dict(shape))
    if kind == "fsmt":
        shape |= {"src_vocab_size": size, "tgt_vocab_size": shape.pop("vocab_size")}
    if kind not in ("mbart", "plbart"):  # Their published configs name no first token.
        from_padding = "d_kv" in shape or kind in ("marian", "pegasus", "pegasus_x")
        start = tokenizer.pad_token_id if from_padding else end
        shape["decoder_start_token_id"] = tokenizer.sep_token_id if start is None else start
    return transformers.AutoConfig.for_model(kind, **shape)


def save(name, folder: Path):
    """Write the family's tiny model, with seeded weights, and return its folder."""
    kind, make_tokenizer, shape = ZOO[name]
    (folder := folder / name).mkdir(parents=True)
    tokenizer = make_tokenizer(folder)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config_of(kind, tokenizer, shape))
        if name == "mt5":  # As in the published models, the output layer is its own.
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 6)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
