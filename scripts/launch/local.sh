#!/bin/sh
# Usage: local.sh PYTHON GPUS ARGUMENTS...
# Runs PYTHON ARGUMENTS on this machine, one process for each GPU. An empty GPUS means all that are
# visible, and 0 means the CPU.
set -eu
python=$1 wanted=$2
shift 2

case $wanted in *[!0-9]*) echo "error: GPUS must be a number, not '$wanted'." >&2; exit 2 ;; esac

found=0
if [ "$wanted" != 0 ] && { [ -e /dev/nvidiactl ] || [ -e /dev/kfd ] || [ -e /dev/dxg ]; }; then
    found=$("$python" -c 'import torch; print(torch.cuda.device_count())')
fi
count=${wanted:-$found}

[ "$wanted" != 0 ] || export ACCELERATE_USE_CPU=true
[ "$count" -gt 1 ] || exec "$python" "$@"

if [ "$found" -eq 0 ]; then
    echo "warning: no GPU was found, so the $count processes share the CPU." >&2
    [ "$(uname)" = Darwin ] && loopback=lo0 || loopback=lo
    export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}" GLOO_SOCKET_IFNAME=$loopback
fi
# The seconds that the launcher leaves for a save after Ctrl-C, in place of its 30.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT="${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-110}"
# A free port, so that two runs can share a machine.
port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
exec "$python" -m accelerate.commands.launch --config_file "$(dirname "$0")/multi_gpu.yaml" \
    --num_processes "$count" --main_process_ip 127.0.0.1 --main_process_port "$port" "$@"
