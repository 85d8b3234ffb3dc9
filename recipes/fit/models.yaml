# What `atc fit` tries, in this order. An entry is a recipe's model, with conditions: every fact in `when` must hold,
# and none in `unless`. The first entry of a name that suits the table is taken.
#
# Facts are the language's code, the keys of the recipe's `data`, `several` for several label columns,
# `many` for ten or more classes in one, and `large` for over 200,000 single texts.

# First, what takes a moment, so that there is always a result.
- {name: overlap, when: [pair]}
- {name: naive_bayes, unless: [pair, dialogue]}
- {name: linear, when: [dialogue], share: 0.1}
- {name: lightgbm, when: [dialogue], unless: [many], share: 0.15, smaller: [{folds: 4}]}

# Many classes are mostly topics or intents with few examples each, where a frozen sentence encoder does best.
- name: minilm_relu
  when: [many]
  unless: [large]
  plugin: probe
  params: {encoder: minilm, head: relu, c: 30, layer: all}
  smaller: &cheaper_minilm
    - {params: {truncate: 128}}
    - {params: {truncate: 64}, folds: 4}
    - {params: {truncate: 32, keep_layers: 3}, folds: 4}
  share: 0.5
# liblinear needs its own copy of the rows, at twice their size.
- {name: linear_svm, when: [large], params: {c: 0.1}, folds: 2, share: 0.15}
- {name: linear_svm, when: [many], smaller: [{folds: 4}, {folds: 2}], share: 0.15}
- name: mpnet_relu
  when: [many, en]
  unless: [large]
  plugin: probe
  params: {encoder: mpnet, head: relu, c: 30, layer: all}
  smaller: &cheaper_mpnet [{params: {truncate: 128}}]
  share: 0.5
- name: mpnet
  when: [many, en]
  unless: [large]
  plugin: probe
  params: {encoder: mpnet, head: logistic, c: 10, layer: all}
  smaller: *cheaper_mpnet
  share: 0.15
- name: minilm
  when: [many]
  unless: [large]
  plugin: probe
  params: {encoder: minilm, head: logistic, c: 10, layer: all}
  smaller: *cheaper_minilm
  share: 0.3

- name: linear_bayes
  unless: [many, pair, dialogue]
  plugin: linear
  params: {bayes: true}
  smaller: [{folds: 4}, {folds: 2}]
  share: 0.06
- name: linear_svm
  unless: [pair, dialogue]
  params: {c: 0.1}
  smaller: [{folds: 4}, {folds: 2}]
  share: 0.05

# Pairs need an encoder that has learned to read two texts together.
- name: nli
  when: [pair, en]
  plugin: probe
  params: {encoder: minilm-nli, head: logistic, layer: middle}
  smaller: [{params: {truncate: 64}}]
- name: nli_tuned
  when: [pair, en]
  plugin: finetune
  params: {encoder: minilm-nli, layers: all, top: 6, epochs: 3, learning_rate: 6.0e-5, batch_size: 768, validations: 0}
  folds: 4
  smaller:
    - {params: {layers: 3, epochs: 2, learning_rate: 1.0e-4}}
    - {params: {layers: 2, epochs: 2, learning_rate: 1.0e-4}}
    - {params: {layers: 2, epochs: 1, learning_rate: 1.0e-4}, folds: 2}
  tuning: {trials: 0}
  share: 0.7
- name: marco_tuned
  when: [pair, en]
  plugin: finetune
  params: {encoder: minilm-marco, layers: all, top: 6, epochs: 3, learning_rate: 1.0e-4, batch_size: 768, validations: 0}
  folds: 4
  smaller:
    - {params: {layers: 5, epochs: 2}}
    - {params: {layers: 3, epochs: 2}}
    - {params: {layers: 3, epochs: 1}, folds: 2}
  tuning: {trials: 0}
  share: 0.55
- name: minilm_apart
  when: [pair]
  plugin: probe
  params: {encoder: minilm, head: logistic, apart: true}
  smaller: *cheaper_minilm
  share: 0.3

# In English a small encoder can be tuned whole for what a large one costs frozen.
- name: minilm
  when: [en]
  unless: [pair, dialogue, large]
  plugin: probe
  params: {encoder: minilm, head: logistic}
  smaller: *cheaper_minilm
  share: 0.06

# The language's own encoder, frozen. Several targets each look for their own words, wherever those stand in the text.
- name: probe_attention
  when: [several]
  unless: [pair, dialogue, large]
  plugin: probe
  params: {pooling: attention}
  folds: 4
  smaller:
    - {params: {keep_layers: 6}}
    - {params: {encoder: minilm}}
    - {params: {encoder: minilm, keep_layers: 3, epochs: 4}}
  tuning: {trials: 0}
- name: probe
  unless: [many, en, large]
  params: &frozen {head: logistic}
  smaller: &cheaper_probe
    - {params: {truncate: 128}}
    - {params: {truncate: 128, keep_layers: 9}}
    - {params: {truncate: 64, keep_layers: 8}}
    - {params: {truncate: 64, keep_layers: 4}}
    - {params: {encoder: minilm, truncate: 128}}
    - {params: {encoder: minilm, truncate: 64, keep_layers: 6}}
- {name: probe, when: [dialogue], params: *frozen, smaller: *cheaper_probe}
- {name: probe, unless: [many, large], params: *frozen, smaller: [{params: {truncate: 128}}], share: 0.2}
- {name: probe, unless: [en, large], params: {head: relu, c: 10}, smaller: *cheaper_probe}
- {name: probe_large, when: [dialogue, en], plugin: probe, params: {encoder: roberta-large, head: logistic}}
- {name: probe_large, when: [dialogue], plugin: probe, params: {encoder: xlm-roberta-large, head: logistic}}

# Fine-tuning takes what is left.
- name: finetune
  when: [many]
  unless: [large]
  params: {encoder: minilm, layers: all, epochs: 6, learning_rate: 3.0e-4, head_rate: 10, batch_size: 512, validations: 0}
  folds: 4
  smaller:
    - {params: {layers: 4, epochs: 4}}
    - {params: {layers: 2, epochs: 3}}
    - {params: {layers: 2, epochs: 2}}
  tuning: {trials: 0}
- name: finetune
  unless: [large]
  params: {layers: all, epochs: 3, learning_rate: 5.0e-5, head_rate: 5, batch_size: 768, validations: 0}
  folds: 4
  smaller:
    - {params: {layers: 6, top: 12, epochs: 3, learning_rate: 1.0e-4}}
    - {params: {layers: 4, epochs: 2, learning_rate: 1.0e-4}}
    - {params: {layers: 2, epochs: 2, learning_rate: 2.0e-4}}
    - {params: {encoder: minilm, layers: 5, top: 6, epochs: 3, learning_rate: 2.0e-4}}
    - {params: {encoder: minilm, layers: 5, top: 6, epochs: 2, learning_rate: 3.0e-4, truncate: 128}}
    - {params: {encoder: minilm, layers: 5, top: 6, epochs: 1, learning_rate: 3.0e-4, truncate: 128}}
    - {params: {encoder: minilm, layers: 3, top: 6, epochs: 1, learning_rate: 3.0e-4, truncate: 64}, folds: 2}
  tuning: {trials: 0}

- {name: linear, unless: [many], smaller: [{folds: 4}]}
- {name: linear, when: [large], smaller: [{folds: 4}, {folds: 2}]}
