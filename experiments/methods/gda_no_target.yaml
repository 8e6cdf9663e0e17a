# GDA without the target's squared scores (λD = 0).
name: GDA without the target term
model:
  class_path: opendomain.methods.GDA
  init_args:
    target_weight: 0
