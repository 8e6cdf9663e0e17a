# zGCN (Wang, Ye and Gupta, CVPR 2018): the GCN's classifiers as they are. It never learns from the target.
name: zGCN
model:
  class_path: opendomain.methods.UODTN
  init_args:
    centre: false
    gcn_weight: 0
    discrepancy_weight: 0
    balance_weight: 0
    spread_weight: 0
trainer:
  max_steps: 0
