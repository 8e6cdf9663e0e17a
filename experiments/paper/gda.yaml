# GDA's published objective, without data. The paper gives no values for its three λ, so those are ours.
name: GDA, paper's setting
model:
  class_path: opendomain.methods.GDA
  init_args:
    event_classifiers: null
    move_groups: true
    anchor: 0
    complexity_weight: 1
    label_weight: 10
    pseudo_weight: 1
    smoothness: 0
    pseudo_labels: sign
    negatives: 300
    scaling: unit
