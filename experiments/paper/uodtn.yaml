# UODTN as published for I2AwA, without data. For the paper's node vectors, add --data.word_vectors glove.6B.300d.txt.
name: UODTN, paper's setting
model:
  class_path: opendomain.methods.UODTN
  init_args:
    finetune: [layer3, layer4]
    centre: false
    unit_rows: false
    source_finetune_steps: 2000
    gcn_hidden: [2048]
    gcn_steps: 3000
    gcn_lr: 1.0e-3
    gcn_anneal: false
    self_weight: 1
    gcn_weight: 1.5
    distance: discriminator
    discrepancy_weight: 0.7
    matching_distance: l1
    balance: limited
    balance_weight: 3
    novel_share: 0.09
    balance_over: unmatched
    spread_weight: 0
    lr: 5.0e-4
    novel_lr: 2.0e-4
    lr_decay: 1.0e-3
trainer:
  max_steps: 1200
  val_check_interval: 400
  check_val_every_n_epoch: null
