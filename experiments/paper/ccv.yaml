# GDA as published, on CCV: one keyframe a video, as a bag of 2,000 SIFT words. The three λ are ours.
data:
  class_path: opendomain.datamodules.CCV
  init_args:
    root: data
    backbone: sift
    frames: keyframe
name: GDA, paper's setting
model:
  class_path: opendomain.methods.GDA
  init_args:
    event_classifiers: null
    move_groups: true
    anchor: 0
    complexity_weight: 1
    label_weight: 10
    pseudo_weight: 1
    smoothness: 0
    pseudo_labels: sign
    negatives: 300
    scaling: unit
