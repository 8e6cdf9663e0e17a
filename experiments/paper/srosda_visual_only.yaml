# SR-OSDA's published variant with visual features only, without data.
name: SR-OSDA, visual features only
model:
  class_path: opendomain.methods.SROSDA
  init_args:
    variant: visual_only
    separation: progressive
    impute: false
    decision: paper
    joint_scale: 1.0
    attribute_weight: 0.1
trainer:
  max_epochs: 100
