# SR-OSDA's source-only baseline for semantic recovery. It needs the novel classes' names.
name: attribute regressor
model:
  class_path: opendomain.methods.AttributeRegressor
trainer:
  max_epochs: 20
