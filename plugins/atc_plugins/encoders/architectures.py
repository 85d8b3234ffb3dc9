"""Where each BERT-shaped family keeps its weights. These run on atc's own layers; others go through transformers."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    """Checkpoint names, less the model's prefix. `layer` takes the layer's number."""

    layer: str = "encoder.layer.{}."
    query_key_value: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    mix: str = "attention.output.dense"
    mix_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    norm: str = "output.LayerNorm"
    tokens: tuple[str, ...] = ("embeddings.word_embeddings",)
    positions: str | None = "embeddings.position_embeddings"
    first_position: int = 0
    types: str | None = "embeddings.token_type_embeddings"
    embedding_norm: str = "embeddings.LayerNorm"
    projection: str | None = None
    epsilon: float = 1e-12


_BERT = Architecture()
# These number positions from the one after their padding token's id.
_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert")
ARCHITECTURES = {
    "bert": _BERT,
    "electra": replace(_BERT, projection="embeddings_project"),
    "nezha": replace(_BERT, positions=None),
    "albert": Architecture(
        layer="encoder.albert_layer_groups.0.albert_layers.0.",
        query_key_value=("attention.query", "attention.key", "attention.value"),
        mix="attention.dense",
        mix_norm="attention.LayerNorm",
        up="ffn",
        down="ffn_output",
        norm="full_layer_layer_norm",
        projection="encoder.embedding_hidden_mapping_in",
    ),
    "distilbert": Architecture(
        layer="transformer.layer.{}.",
        query_key_value=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        mix="attention.out_lin",
        mix_norm="sa_layer_norm",
        up="ffn.lin1",
        down="ffn.lin2",
        norm="output_layer_norm",
        types=None,
    ),
    "bart": Architecture(
        layer="encoder.layers.{}.",
        query_key_value=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        mix="self_attn.out_proj",
        mix_norm="self_attn_layer_norm",
        up="fc1",
        down="fc2",
        norm="final_layer_norm",
        tokens=("encoder.embed_tokens", "shared"),
        positions="encoder.embed_positions",
        first_position=2,
        types=None,
        embedding_norm="encoder.layernorm_embedding",
        epsilon=1e-5,
    ),
}
ACTIVATIONS = ("gelu", "gelu_new", "relu")


def architecture_of(config: dict[str, object]) -> Architecture | None:
    """None also for a known family with an option that atc's layers lack."""
    plain = (
        activation_of(config) in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("num_hidden_groups", 1) == config.get("inner_group_num", 1) == 1
        and not config.get("scale_embedding")
        and not config.get("is_decoder")
    )
    family, padding = str(config.get("model_type")), config.get("pad_token_id")
    if plain and family in _AFTER_PADDING:
        return replace(_BERT, first_position=1 + (padding if isinstance(padding, int) else 1))
    return ARCHITECTURES.get(family) if plain else None


def activation_of(config: dict[str, object]) -> str:
    return str(next(filter(None, map(config.get, ("hidden_act", "activation", "activation_function"))), "gelu"))
