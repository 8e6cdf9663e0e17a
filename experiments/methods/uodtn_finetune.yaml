# UODTN with our defaults, fine-tuning a ResNet's last two stages on pictures. It wants a GPU.
name: UODTN, fine-tuned
model:
  class_path: opendomain.methods.UODTN
  init_args:
    finetune: [layer3, layer4]
trainer:
  max_steps: 1200
  val_check_interval: 400
  check_val_every_n_epoch: null
