# SR-OSDA on Office-31: 20 seen and 11 novel objects.
data:
  class_path: opendomain.datamodules.Office31
  init_args:
    root: data
    source: amazon  # amazon, dslr or webcam
    target: webcam
name: SR-OSDA
model:
  class_path: opendomain.methods.SROSDA
trainer:
  max_epochs: 20
