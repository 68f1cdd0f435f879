#!/bin/bash
# Stresses every primitive of <heddle/sync.cuh> on a real GPU. Usage: stress.sh [BUILT_SYNC_PRIMITIVES]
set -euo pipefail
root=$(dirname "$0")/../..
program=${1:-}
if [ -z "$program" ]; then
  program=$(mktemp)
  trap 'rm -f "$program"' EXIT
  nvcc -std=c++17 -arch=native -I"$root/include" "$root/tests/programs/sync_primitives.cu" -o "$program"
fi

xargs -L1 -P4 bash -c 'result=$(timeout 60 "$0" "$@"); echo "$*: $result"; [ "$result" = ok ]' "$program" <<'SCENARIOS'
in-warp 1024 128 20000
split-warp 1024 128 2000
whole-warps 1024 128 20000
ragged 1024 128 5000
ragged-three 1024 128 5000
ragged-wide 1024 128 5000
overlapping 1024 128 5000
out-of-ids 512 576 500
runtime-range 512 300 2000
runtime-block 512 300 2000
split 1024 200 5000
mutex 512 128 10
mutex-nested 64 64 10
mutex-try 64 64 20
mutex-block 512 128 20
once 8192 256 1
chain 8192 64 1
last-block 8192 256 1
grid 264 256 50000
SCENARIOS
