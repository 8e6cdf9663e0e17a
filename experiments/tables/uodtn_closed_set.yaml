# UODTN's table of closed-set adaptation.
# `make table-uodtn_closed_set` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/known, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.I2AwA, closed_set: true}
      - {class_path: opendomain.datamodules.I2WebV, closed_set: true}
  config:
    values:
      - experiments/methods/closed_set.yaml
      - experiments/methods/mmd.yaml
      - experiments/methods/pmd.yaml
      - experiments/methods/sgmd.yaml
