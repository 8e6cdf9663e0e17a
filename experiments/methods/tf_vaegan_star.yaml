# TF-VAEGAN (Narayan et al., ECCV 2020), starred: it trains on the novel classes' attributes too.
name: TF-VAEGAN
model:
  class_path: opendomain.methods.TFVAEGAN
  init_args:
    starred: true
trainer:
  max_steps: 500
  limit_val_batches: 0
