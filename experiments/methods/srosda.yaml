# SR-OSDA with our defaults. Give it data with --data Folders, or put it after a benchmark's config.
name: SR-OSDA
model:
  class_path: opendomain.methods.SROSDA
trainer:
  max_epochs: 20
