# bGCN: the GCN's classifiers, trained on with a term that raises the target's mass on novel classes without limit.
name: bGCN
model:
  class_path: opendomain.methods.UODTN
  init_args:
    gcn_weight: 0
    discrepancy_weight: 0
    balance_weight: 0.1
    spread_weight: 0
    balance: unlimited
trainer:
  max_steps: 300
  val_check_interval: 100
  check_val_every_n_epoch: null
