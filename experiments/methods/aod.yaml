# AOD (Feng et al., ICCV 2019), on frozen features.
model:
  class_path: opendomain.methods.AOD
trainer:
  max_steps: 600
  val_check_interval: 200
  check_val_every_n_epoch: null
