# UODTN's second ablation: the paper's limited balance and SGMD.
name: UODTN (lb + sgmd)
model:
  class_path: opendomain.methods.UODTN
  init_args:
    balance: limited
    balance_weight: 0.3
    spread_weight: 0
    gcn_weight: 0
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
