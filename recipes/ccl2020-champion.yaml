# The method that won CCL2020, as published: the pair form, a window search with ALBERT, and full fine-tunes of
# NEZHA and RoBERTa, stacked. It needs a GPU. The learning rates and batch sizes are the usual ones for BERT.
extends: ccl2020/zh.yaml

context:
  form: pair

window_search:
  plugin: finetune
  params: {encoder: albert-tiny, layers: all, learning_rate: 1e-4, epochs: 3, max_tokens: 384, batch_size: 4096}
  method: grid
  seeds: 5
  sample: 4000
  heirs: [nezha, nezha-large, roberta, roberta-large]

tuning: {trials: 0}

models:
  nezha:
    plugin: finetune
    params: &whole
      {encoder: nezha-base, layers: all, layer_decay: 1, learning_rate: 2e-5, epochs: 5, max_tokens: 384, batch_size: 4096}
  nezha-large:
    plugin: finetune
    params: {<<: *whole, encoder: nezha-large, learning_rate: 1e-5}
  roberta:
    plugin: finetune
    params: {<<: *whole, encoder: roberta-base}
  roberta-large:
    plugin: finetune
    params: {<<: *whole, encoder: roberta-large, learning_rate: 1e-5}
