# A classifier trained on the source alone, which calls unsure samples unknown.
name: source only
model:
  class_path: opendomain.methods.SourceOnly
trainer:
  max_epochs: 30
