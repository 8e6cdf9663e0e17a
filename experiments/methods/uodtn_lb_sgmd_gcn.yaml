# UODTN with the paper's terms and no others, on our start and schedule.
name: UODTN (lb + sgmd + gcn)
model:
  class_path: opendomain.methods.UODTN
  init_args:
    balance: limited
    balance_weight: 0.3
    spread_weight: 0
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
