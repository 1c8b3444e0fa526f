#!/bin/sh
# The benchmarks for a GPU, in numbered parts, so that each can have a short booking of its own.
# Usage: gpu.sh PYTHON "PARTS" [flags of `make bench`, which win over those here]
set -eu
python=$1 parts=$2
shift 2

# With large steps, the trainer is several times slower in float32, or runs out of memory.
large="--skip defaults TF32 graphs"

flags_of() {
    case $1 in
    1) echo "training --models random-bart-base --batch-size 16" ;;
    2) echo "training --models random-bart-large --batch-size 128 $large" ;;
    3) echo "training --models random-flan-t5-large --batch-size 64 $large" ;;
    4) echo "training --models random-bart-large --texts news --batch-size 32 --pairs 3200 $large" ;;
    5) echo "training --models random-flan-t5-base --texts news --batch-size 32 --pairs 3200 $large" ;;
    6) echo "decoding --models random-bart-base random-bart-large random-flan-t5-large" ;;
    7) echo "decoding --models random-bart-large random-flan-t5-large --texts news --pairs 96" ;;
    *) echo "There is no part $1. They run from 0, the checks, to 7." >&2 && return 2 ;;
    esac
}

for part in $parts; do
    flags=$(flags_of "$part")
    # shellcheck disable=SC2086
    "$python" -m scripts.benchmarks --device cuda --rounds 3 --compile-peer --parts $flags "$@"
done
