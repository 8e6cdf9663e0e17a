# Discover on synthetic pictures that are drawn on the first run.
data:
  class_path: opendomain.datamodules.Shapes
  init_args:
    per_class: 8
    named: false
model:
  class_path: opendomain.methods.Discover
