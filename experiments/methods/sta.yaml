# STA (Liu et al., CVPR 2019), on frozen features.
model:
  class_path: opendomain.methods.STA
trainer:
  max_steps: 700
  val_check_interval: 175
  check_val_every_n_epoch: null
