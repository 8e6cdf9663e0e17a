# SR-OSDA as published, on D2AwA.
data:
  class_path: opendomain.datamodules.D2AwA
  init_args:
    root: data
    source: awa2  # awa2, painting or real
    target: real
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
