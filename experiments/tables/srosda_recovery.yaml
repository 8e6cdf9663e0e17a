# SR-OSDA's table of semantic recovery.
# `make table-srosda_recovery` runs it and prints the table. Nothing is chosen by its metric.
program: opendomain
command: ["${env}", "${program}", fit, "${args}"]
method: grid
metric: {name: test/h, goal: maximize}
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
      - experiments/methods/attribute_regressor.yaml
      - experiments/methods/abp.yaml
      - experiments/methods/tf_vaegan.yaml
      - experiments/methods/abp_star.yaml
      - experiments/methods/tf_vaegan_star.yaml
      - experiments/paper/srosda.yaml
      - experiments/methods/srosda.yaml
