# SR-OSDA's table of open-set accuracy.
# `make table-srosda_open_set` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/os, goal: maximize}
parameters:
  seed_everything: {values: [0, 1, 2]}
  data:
    values:
      - {class_path: opendomain.datamodules.D2AwA, source: awa2, target: painting}
      - {class_path: opendomain.datamodules.D2AwA, source: awa2, target: real}
      - {class_path: opendomain.datamodules.D2AwA, source: painting, target: awa2}
      - {class_path: opendomain.datamodules.D2AwA, source: painting, target: real}
      - {class_path: opendomain.datamodules.D2AwA, source: real, target: awa2}
      - {class_path: opendomain.datamodules.D2AwA, source: real, target: painting}
      - {class_path: opendomain.datamodules.I2AwA}
  config:
    values:
      - experiments/methods/osbp.yaml
      - experiments/methods/sta.yaml
      - experiments/methods/aod.yaml
      - experiments/paper/srosda_initialisation_only.yaml
      - experiments/paper/srosda_visual_only.yaml
      - experiments/paper/srosda.yaml
      - experiments/methods/srosda.yaml
