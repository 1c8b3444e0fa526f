# Weights, gradients and optimizer state sharded across GPUs, block by block:
#   accelerate launch --config_file scripts/launch/fsdp.yaml --num_processes 8 -m summarize train ...
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 2
mixed_precision: "no"
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: true
  fsdp_cpu_ram_efficient_loading: false
