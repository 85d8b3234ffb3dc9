# Dialogue humor detection, every stage and every plugin, on a small bundled sample.
note: The sample is model-written and model-labelled. Its scores show that atc runs; they are not results.

data:
  train: humor-sample/train.csv
  test: humor-sample/test.csv
  id: ID
  dialogue: Dialogue_id
  order: Utterance_id
  speaker: Speaker
  text: Sentence
  label: Label

metric: ccl # F1 of the funny turns, plus the mean of the dialogues' accuracies
folds: 10

context:
  speaker_prefix: true
  before: {low: 0, high: 5}
  after: {low: 0, high: 5}

models:
  linear:
  fasttext:
  lightgbm:
  lstm:
  bisru:
  probe:
  finetune:
  # Probes on the champion's encoders.
  nezha:
    tuning: {trials: 4}
  roberta:
    tuning: {trials: 4}
