# GDA without the loss on the labelled event pictures (λL = 0).
name: GDA without labels
model:
  class_path: opendomain.methods.GDA
  init_args:
    label_weight: 0
