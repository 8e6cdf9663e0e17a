# Discover, our own method. `opendomain discover SRC TGT` runs it without a config.
model:
  class_path: opendomain.methods.Discover
