# SR-OSDA's ablation on I2AwA.
# `make table-srosda_ablation` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/h, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.I2AwA}
  config:
    values:
      - experiments/paper/srosda.yaml
      - experiments/methods/srosda.yaml
  model.variant: {values: [no_alignment, no_separator, no_propagation, no_joint, full]}
