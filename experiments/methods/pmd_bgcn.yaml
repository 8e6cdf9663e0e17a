# pmd-bGCN: bGCN with the distance between all matched pairs.
name: pmd-bGCN
model:
  class_path: opendomain.methods.UODTN
  init_args:
    gcn_weight: 0
    discrepancy_weight: 0.05
    balance_weight: 0.1
    spread_weight: 0
    balance: unlimited
    discrepancy: pmd
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
