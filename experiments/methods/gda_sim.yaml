# GDA_sim: the groups' classifiers alone, fitted to their concepts' pictures. No event classifier is learned.
name: GDA_sim
model:
  class_path: opendomain.methods.GDA
  init_args:
    event_classifiers: 0
    move_groups: true
    positives: concepts
