#!/usr/bin/env bash
# Builds tests/cases with CUDA 11.8, for the GPU tests: cuda11.sh TOOLKIT OUTPUT. TOOLKIT holds Debian's packages, unpacked.
set -euo pipefail
tests=$(cd "$(dirname "$0")/.." && pwd)
usr=$1/usr
output=$2
libraries=$usr/lib/$(cc -print-multiarch)

nvcc() {
  PATH=$usr/lib/nvidia-cuda-toolkit/bin:$usr/bin:$PATH "$usr/lib/nvidia-cuda-toolkit/bin/nvcc" -std=c++17 -ccbin g++-11 \
    --dont-use-profile -ldir "$usr/lib/nvidia-cuda-toolkit/libdevice" -I "$usr/include" -L "$libraries" -w "$@"
}

mkdir -p "$output"/{objects,static,shared,runtime}
cp -L "$libraries/libcudart.so.11.0" "$output/runtime/"
for source in "$tests"/cases/*.cu "$tests"/cases/cuda11/*.cu; do
  name=$(basename "$source" .cu)
  if grep -q '^// needs: CUDA 12' "$source" || [[ $output/shared/$name -nt $source ]]; then continue; fi
  read -ra flags <<<"-gencode=arch=compute_80,code=compute_80 $(sed -n 's|^// nvcc-flags:||p' "$source")"
  nvcc "${flags[@]}" -Xcompiler=-fPIC -c -o "$output/objects/$name.o" "$source"
  for runtime in static shared; do
    nvcc "${flags[@]}" "--cudart=$runtime" --cudadevrt=none -o "$output/$runtime/$name" "$output/objects/$name.o" -ldl -lpthread
  done
done

nvcc -gencode=arch=compute_80,code=compute_80 -Xcompiler=-fPIC -c -o "$output/objects/plugin.o" "$tests/kernels/constructor.cu"
for runtime in static shared; do
  nvcc "--cudart=$runtime" -shared -o "$output/lib${runtime}_plugin.so" "$output/objects/plugin.o"
  nvcc "--cudart=$runtime" -rdc=true '-gencode=arch=compute_80,code=[sm_80,compute_80]' -o "$output/$runtime/device_link" \
    "$tests"/cases/linked/*.cu
  nvcc "--cudart=$runtime" -rdc=true '-gencode=arch=compute_80,code=[sm_80,compute_80]' -o "$output/$runtime/cut_link" \
    "$tests"/cases/cut_link/*.cu
done
