# CCL2020 dialogue humor, English.
extends: ccl2020/base.yaml

data:
  train: {member: en_train.csv}
  test: {member: en_test.csv}
  test_labels:
    path: ccl2020/en_data_with_label.csv
    url: https://raw.githubusercontent.com/DUTIR-Emotion-Group/CCL2020-Humor-Computation/13279f21affdb131d43dcef83abc08af04567b47/en_data_with_label.csv
    sha256: 4998827612bec411f5ffcad189340d49a0474e405bd75164bcd5b93c2170b291
    # The file mixes two encodings. Only its ids and labels are read, and latin-1 accepts every byte.
    encoding: latin-1

models:
  linear:
  fasttext:
  lightgbm:
  lstm:
  bisru:
  probe: # roberta-base, like finetune, so the two share one pass through its lower layers
  finetune:
  roberta:
    params: {encoder: roberta-large}
  bart:
    plugin: probe
    params: {encoder: bart-large-mnli}
