# ABP (Zhu et al., ICCV 2019), starred: it trains on the novel classes' attributes too.
model:
  class_path: opendomain.methods.ABP
  init_args:
    starred: true
trainer:
  max_steps: 500
  limit_val_batches: 0
