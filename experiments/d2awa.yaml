# SR-OSDA on D2AwA: 10 seen and 7 novel animals.
data:
  class_path: opendomain.datamodules.D2AwA
  init_args:
    root: data
    source: awa2  # awa2, painting or real
    target: real
name: SR-OSDA
model:
  class_path: opendomain.methods.SROSDA
trainer:
  max_epochs: 20
