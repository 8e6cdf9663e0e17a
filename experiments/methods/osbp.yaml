# OSBP (Saito et al., ECCV 2018), on frozen features.
model:
  class_path: opendomain.methods.OSBP
trainer:
  max_steps: 600
  val_check_interval: 200
  check_val_every_n_epoch: null
