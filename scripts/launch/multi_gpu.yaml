# DDP on one machine:
#   accelerate launch --config_file scripts/launch/multi_gpu.yaml --num_processes 4 -m summarize train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
# This leaves the choice to summarize's --precision.
mixed_precision: "no"
