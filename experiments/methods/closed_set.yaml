# Closed-set training without a discrepancy, to compare mmd, pmd and sgmd with. It takes every target sample for a seen
# class.
name: no adaptation
model:
  class_path: opendomain.methods.UODTN
  init_args:
    gcn: none
    gcn_weight: 0
    discrepancy_weight: 0
    balance_weight: 0
    spread_weight: 0
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
