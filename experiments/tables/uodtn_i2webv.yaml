# UODTN's table for I2WebV.
# `make table-uodtn_i2webv` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/all, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.I2WebV}
  config:
    values:
      - experiments/methods/zgcn.yaml
      - experiments/methods/dgcn.yaml
      - experiments/methods/adgcn.yaml
      - experiments/methods/bgcn.yaml
      - experiments/methods/pmd_bgcn.yaml
      - experiments/methods/uodtn.yaml
