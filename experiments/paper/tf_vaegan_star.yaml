# TF-VAEGAN (Narayan et al., ECCV 2020), starred, at its published size and rate.
name: TF-VAEGAN, paper's setting
model:
  class_path: opendomain.methods.TFVAEGAN
  init_args:
    starred: true
    hidden: 4096
    synthetic: 1800
    lr: 1.0e-5
trainer:
  max_epochs: 120
  limit_val_batches: 0
