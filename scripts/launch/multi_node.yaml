# DDP on several machines. Run this on each, with its own rank and the address of rank 0:
#   accelerate launch --config_file scripts/launch/multi_node.yaml \
#     --machine_rank 0 --main_process_ip ADDRESS -m summarize train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
# Across all machines.
num_processes: 16
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no"
