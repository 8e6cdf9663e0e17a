# SR-OSDA on synthetic pictures that are drawn on the first run.
data:
  class_path: opendomain.datamodules.Shapes
  init_args:
    backbone: resnet18.a1_in1k
model:
  class_path: opendomain.methods.SROSDA
trainer:
  max_epochs: 20
