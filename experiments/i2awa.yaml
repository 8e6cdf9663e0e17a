# SR-OSDA on I2AwA: 40 seen and 10 novel animals.
data:
  class_path: opendomain.datamodules.I2AwA
  init_args:
    root: data
name: SR-OSDA
model:
  class_path: opendomain.methods.SROSDA
trainer:
  max_epochs: 20
