# dGCN (Kampffmeyer et al., CVPR 2019): zGCN over all of each node's descendants, then over all of its ancestors.
name: dGCN
model:
  class_path: opendomain.methods.UODTN
  init_args:
    centre: false
    gcn: dense
    gcn_weight: 0
    discrepancy_weight: 0
    balance_weight: 0
    spread_weight: 0
trainer:
  max_steps: 0
