# CP-MDA, from an unverified description.
name: CP-MDA
model:
  class_path: opendomain.methods.CPMDA
