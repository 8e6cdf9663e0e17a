# GDA without the target's pseudo labels (λP = 0).
name: GDA without pseudo labels
model:
  class_path: opendomain.methods.GDA
  init_args:
    pseudo_weight: 0
