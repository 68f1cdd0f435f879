#!/bin/bash
# make_images.sh TOOLKIT_BIN SOURCE FOLDER: one program in every form that heddle takes PTX from.
set -euo pipefail
PATH=$1:$PATH
mkdir -p "$3"
cd "$3"

nvcc -arch=sm_75 -lineinfo -ptx "$2" -o 75.ptx
nvcc -arch=sm_90 -G -ptx "$2" -o debug.ptx
for target in 80 90 90a 100 120; do
  sed "s/^.target sm_75/.target sm_$target/" 75.ptx >$target.ptx
done
grep -Ev '^\s*\.(loc|file)\s' 90.ptx >bare.ptx
ptxas -arch=sm_90 bare.ptx -o bare.cubin
ptxas -arch=sm_90 -lineinfo 90.ptx -o lines.cubin
ptxas -arch=sm_90 -lineinfo -c 90.ptx -o one.o
sed -E 's/\b(first|second)/other_\1/g' 90.ptx >other.ptx
ptxas -arch=sm_90 -lineinfo -c other.ptx -o other.o
nvlink -arch=sm_90 one.o other.o -o linked.cubin

pack() {
  local name=$1 mode=$2 images=()
  for part in "${@:3}"; do
    case $part in
      *.ptx) images+=("--image3=kind=ptx,sm=${part%.ptx},file=$part") ;;
      *) images+=("--image3=kind=elf,sm=90,file=$part") ;;
    esac
  done
  fatbinary -64 --create="$name.fatbin" --compress-all --compress-mode="$mode" "${images[@]}"
}
pack plain none bare.cubin 90.ptx
pack zstd size bare.cubin 90.ptx
pack lz4 speed bare.cubin 90.ptx
pack specific size 75.ptx 90.ptx 90a.ptx 100.ptx
pack older size 75.ptx 80.ptx 120.ptx
pack newer size 120.ptx 100.ptx
pack bare size bare.cubin
pack lines size lines.cubin
touch "done"
