#!/bin/bash
# From the checkout, after `make setup`:
#   sbatch scripts/launch/slurm.sbatch --data my/folder --out runs/mine --resume
# The same line continues the run after the time limit, and serves a requeue.
#SBATCH --job-name=summarize
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# The warning that makes the run save and stop. It must be TERM: the launcher does not pass on USR1.
#SBATCH --signal=TERM@120
set -euo pipefail

# The seconds that the launcher then leaves for the save, in place of its 30. Raise both together.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-110}

export FIRST_NODE PROCESSES=$((SLURM_NNODES * SLURM_GPUS_ON_NODE))
export PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
FIRST_NODE=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# In single quotes, so that each node fills in its own SLURM_NODEID. With --kill-on-bad-exit, a
# failure on one node ends the others. Some releases of srun do not inherit --cpus-per-task.
srun --kill-on-bad-exit ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    bash -c 'exec "${ACCELERATE:-.venv/bin/accelerate}" launch \
    --config_file scripts/launch/multi_node.yaml \
    --num_machines "$SLURM_NNODES" --num_processes "$PROCESSES" --machine_rank "$SLURM_NODEID" \
    --main_process_ip "$FIRST_NODE" --main_process_port "$PORT" \
    -m summarize train "$@"' summarize "$@"
