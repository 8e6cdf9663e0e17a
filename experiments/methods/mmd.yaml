# Closed-set adaptation by maximum mean discrepancy. It takes every target sample for a seen class.
name: MMD
model:
  class_path: opendomain.methods.UODTN
  init_args:
    gcn: none
    gcn_weight: 0
    discrepancy_weight: 0.1
    balance_weight: 0
    spread_weight: 0
    discrepancy: mmd
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
