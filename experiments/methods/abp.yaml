# ABP (Zhu et al., ICCV 2019) with the seen classes' attributes alone, so it never names a novel class.
model:
  class_path: opendomain.methods.ABP
trainer:
  max_steps: 500
  limit_val_batches: 0
