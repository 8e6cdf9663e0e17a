# SR-OSDA as published, on I2AwA.
data:
  class_path: opendomain.datamodules.I2AwA
  init_args:
    root: data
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
