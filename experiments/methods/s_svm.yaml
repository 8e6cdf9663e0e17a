# S_SVM: one SVM for each class on the pooled source, without adaptation.
name: S_SVM
model:
  class_path: opendomain.methods.SSVM
