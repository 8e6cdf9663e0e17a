# For `opendomain sweep`, or for `wandb sweep` and `wandb agent`. Trials are chosen without target labels.
# They share UODTN's first stages, as none of these parameters changes those.
program: opendomain
command: ["${env}", "${program}", fit, --config, experiments/i2awa_uodtn.yaml, --label_free, "true", "${args}"]
method: bayes
run_cap: 24
metric: {name: label_free, goal: maximize}
parameters:
  model.lr: {distribution: log_uniform_values, min: 0.005, max: 0.2}
  model.balance: {values: [classes, limited]}
  model.balance_weight: {distribution: log_uniform_values, min: 0.03, max: 3.0}
  model.discrepancy_weight: {distribution: log_uniform_values, min: 0.005, max: 0.5}
  model.gcn_weight: {distribution: log_uniform_values, min: 0.03, max: 3.0}
  model.spread_weight: {min: 0.0, max: 4.0}
  model.threshold: {min: 0.2, max: 0.9}
