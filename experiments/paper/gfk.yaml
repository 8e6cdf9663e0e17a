# GFK's own protocol on Office-Caltech10. Its authors take 10 dimensions, or 20 between amazon and Caltech, amazon and
# dslr, and Caltech and webcam; and per_class 8 from dslr or webcam.
name: GFK, paper's setting
model:
  class_path: opendomain.methods.GFK
  init_args:
    dimensions: 10
    classifier: nearest
    per_class: 20
    scaling: zscore
