"""Tiny random encoders, saved as Hugging Face folders."""

import json
import shutil
import string
from pathlib import Path

NEZHA = Path(__file__).parent / "data" / "nezha_reference"
_WORDS = [
    "we",
    "they",
    "saw",
    "the",
    "near",
    "old",
    "small",
    "house",
    "road",
    "today",
    "again",
    "awful",
    "great",
    "red",
    "green",
    "blue",
]
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY = [*_SPECIAL, *_WORDS, *string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase)]
VOCABULARY += [*string.digits, *":|_?好坏天气我们很"]
_BERT = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
_SPREAD = {"initializer_range": 0.1}
SHAPES = {
    "bert": _BERT | _SPREAD,
    "roberta": _BERT | _SPREAD | {"pad_token_id": 1, "type_vocab_size": 1},
    "xlm-roberta": _BERT | _SPREAD | {"pad_token_id": 1},
    "albert": _BERT | _SPREAD | {"embedding_size": 16},
    "electra": _BERT | _SPREAD | {"embedding_size": 16},
    "distilbert": {"dim": 32, "n_layers": 3, "n_heads": 4, "hidden_dim": 48} | _SPREAD,
    "bart": {
        "d_model": 32,
        "encoder_layers": 3,
        "decoder_layers": 1,
        "encoder_attention_heads": 4,
        "decoder_attention_heads": 4,
        "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48,
        "init_std": 0.1,
    },
    "deberta-v2": _BERT | _SPREAD | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "mpnet": _BERT | _SPREAD,
    "xlnet": {"d_model": 32, "n_layer": 3, "n_head": 4, "d_inner": 48} | _SPREAD,
    "t5": {"d_model": 32, "num_layers": 3, "num_decoder_layers": 1, "num_heads": 4, "d_kv": 8, "d_ff": 48},
}


def write_tokenizer(folder):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordPiece({token: n for n, token in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(_SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_encoder(folder, family):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=len(VOCABULARY), **SHAPES[family])
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    write_tokenizer(folder)
    return folder


def write_nezha(folder):
    """The reference weights, under the names and in the format of a published checkpoint."""
    import torch
    from safetensors.torch import load_file

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(NEZHA / "config.json", folder / "config.json")
    weights = {f"nezha.{name}": tensor for name, tensor in load_file(NEZHA / "model.safetensors").items()}
    torch.save(weights, folder / "pytorch_model.bin")
    write_tokenizer(folder)
    return folder


def nezha_expected():
    return json.loads((NEZHA / "expected.json").read_text())
