# CCL2020 dialogue humor, Chinese.
extends: ccl2020/zh.yaml

models:
  linear:
  fasttext:
  lightgbm:
  lstm:
  bisru:
  probe: # bert-base-chinese, like finetune, so the two share one pass through its lower layers
  finetune:
  xlm-r-large:
    plugin: probe
    params: {encoder: xlm-roberta-large}
  nezha:
  roberta:
