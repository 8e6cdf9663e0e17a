# GDA without each of its terms.
# `make table-gda_ablation` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/map, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.CCV}
      - {class_path: opendomain.datamodules.Kodak}
      - {class_path: opendomain.datamodules.YouTube}
  config:
    values:
      - experiments/methods/gda_no_labels.yaml
      - experiments/methods/gda_no_target.yaml
      - experiments/methods/gda_no_pseudo.yaml
      - experiments/methods/gda.yaml
