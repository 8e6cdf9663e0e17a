# TF-VAEGAN (Narayan et al., ECCV 2020) with the seen classes' attributes alone, so it never names a novel class.
name: TF-VAEGAN
model:
  class_path: opendomain.methods.TFVAEGAN
trainer:
  max_steps: 500
  limit_val_batches: 0
