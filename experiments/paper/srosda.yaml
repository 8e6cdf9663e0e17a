# SR-OSDA as published, without data. Give it --data Folders, or put it after a benchmark's config.
name: SR-OSDA, paper's setting
model:
  class_path: opendomain.methods.SROSDA
  init_args:
    separation: progressive
    impute: false
    decision: paper
    joint_scale: 1.0
    attribute_weight: 0.1
trainer:
  max_epochs: 100
