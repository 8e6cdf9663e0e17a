# UODTN's ablation on I2AwA.
# `make table-uodtn_ablation` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/all, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.I2AwA}
  config:
    values:
      - experiments/methods/zgcn.yaml
      - experiments/methods/uodtn_lb.yaml
      - experiments/methods/uodtn_lb_sgmd.yaml
      - experiments/methods/uodtn_lb_sgmd_gcn.yaml
      - experiments/methods/uodtn.yaml
