"""Short names for published encoders, by language. `any` serves the languages that are not listed."""

import atc


def _sizes(family: str, sizes: str, **patterns: str) -> dict[str, dict[str, str]]:
    return {f"{family}-{size}": {lang: name.format(size) for lang, name in patterns.items()} for size in sizes.split()}


PRESETS: dict[str, dict[str, str]] = {
    **_sizes("nezha", "base large", zh="sijunhe/nezha-cn-{}"),
    **_sizes("nezha", "base-wwm large-wwm", zh="sijunhe/nezha-{}"),
    "roberta-base": {"zh": "hfl/chinese-roberta-wwm-ext", "en": "FacebookAI/roberta-base"},
    "roberta-large": {"zh": "hfl/chinese-roberta-wwm-ext-large", "en": "FacebookAI/roberta-large"},
    "bert-base": {
        "zh": "google-bert/bert-base-chinese",
        "en": "google-bert/bert-base-cased",
        "any": "google-bert/bert-base-multilingual-cased",
    },
    "bert-large": {"en": "google-bert/bert-large-cased"},
    **_sizes("albert", "tiny small", zh="voidful/albert_chinese_{}"),
    **_sizes("albert", "base large xlarge xxlarge", zh="voidful/albert_chinese_{}", en="albert/albert-{}-v2"),
    **_sizes(
        "electra",
        "small base large",
        zh="hfl/chinese-electra-180g-{}-discriminator",
        en="google/electra-{}-discriminator",
    ),
    "xlnet-base": {"zh": "hfl/chinese-xlnet-base", "en": "xlnet/xlnet-base-cased"},
    "xlnet-mid": {"zh": "hfl/chinese-xlnet-mid"},
    "xlnet-large": {"en": "xlnet/xlnet-large-cased"},
    **_sizes("macbert", "base large", zh="hfl/chinese-macbert-{}"),
    **_sizes("xlm-roberta", "base large", any="FacebookAI/xlm-roberta-{}"),
    **_sizes("deberta", "xsmall small large", en="microsoft/deberta-v3-{}"),
    "deberta-base": {"en": "microsoft/deberta-v3-base", "any": "microsoft/mdeberta-v3-base"},
    **_sizes("bart", "base large", zh="fnlp/bart-{}-chinese", en="facebook/bart-{}"),
    "bart-large-mnli": {"en": "facebook/bart-large-mnli"},
    "minilm": {
        "en": "sentence-transformers/all-MiniLM-L6-v2",
        "any": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    },
    "minilm-nli": {"en": "cross-encoder/nli-MiniLM2-L6-H768"},
    "minilm-marco": {"en": "cross-encoder/ms-marco-MiniLM-L6-v2"},
    "mpnet": {
        "en": "sentence-transformers/all-mpnet-base-v2",
        "any": "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
    },
}
PUBLISHED = {name for preset in PRESETS.values() for name in preset.values()}
_DEFAULTS = {"zh": "bert", "en": "roberta"}


def repository(name: str | None, language: str) -> str:
    """The Hugging Face name for a preset, for a family at its base size, or for the language's default."""
    language = language.partition("-")[0]
    name = name or _DEFAULTS.get(language, "xlm-roberta")
    preset = PRESETS.get(name.lower()) or PRESETS.get(f"{name.lower()}-base")
    if preset is None:
        return name
    if language not in preset and "any" not in preset:
        raise atc.Skip(f"{name} is published for {' and '.join(preset)} only, and the language is {language}")
    return preset.get(language) or preset["any"]
