"""Opt in with `ATC_DATA_DIR=DIR pytest -m real`."""

import os
from pathlib import Path

import pytest
import torch

from atc.recipe.shipped import SHIPPED
from atc_plugins.encoders.engine import build_slice
from atc_plugins.encoders.hub import fetch_weights, find_checkpoint
from atc_plugins.encoders.tokenizer import Tokenizer

pytestmark = pytest.mark.real


@pytest.mark.parametrize("language", ["zh", "en"])
def test_the_organisers_files_run_untouched(project, language):
    data_dir = ["--data-dir", Path(os.environ["ATC_DATA_DIR"]).resolve()] if "ATC_DATA_DIR" in os.environ else []
    recipe = SHIPPED / f"ccl2020-{language}.yaml"
    project.atc("run", recipe, *data_dir, "--models", "linear", "--set", "tuning.trials=0", "--out", "run")
    board = project.board("run")
    assert board["stack"]["test"] > board["majority"]["test"] + 0.4


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-chinese", "FacebookAI/roberta-base", "facebook/bart-large-mnli"]
)
def test_real_weights_and_tokenizers_agree_with_transformers(name):
    import transformers

    checkpoint, text = find_checkpoint(name, None), "Joey:你好，How you doin'?"
    fetch_weights(name, checkpoint)
    tokenizer = Tokenizer(checkpoint)
    ids = torch.tensor([[*tokenizer.head, *tokenizer.encode([text])[0], *tokenizer.tail]])
    assert ids[0].tolist() == transformers.AutoTokenizer.from_pretrained(checkpoint.folder)(text)["input_ids"]
    reference = transformers.AutoModel.from_pretrained(checkpoint.folder)
    reference = reference.get_encoder() if reference.config.is_encoder_decoder else reference
    network = build_slice(checkpoint, 0, checkpoint.depth, {}).eval()
    with torch.no_grad():
        [ours] = network(ids, torch.zeros_like(ids), torch.ones_like(ids).bool()[:, None], None, [checkpoint.depth])
        assert torch.allclose(ours, reference(input_ids=ids).last_hidden_state, atol=1e-3)
