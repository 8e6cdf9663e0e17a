# BNM (Cui et al., CVPR 2020): UODTN's start, then the nuclear norm of the target's predictions.
name: BNM
model:
  class_path: opendomain.methods.UODTN
  init_args:
    gcn_weight: 0
    discrepancy_weight: 0
    balance_weight: 0
    spread_weight: 2
    spread: nuclear
    source_classes: seen
    batch_size: 128
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
