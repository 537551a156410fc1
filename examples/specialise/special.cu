// Shipped as PTX only, and slow to compile.
template <int Rounds>
__global__ void mix(unsigned* state) {
  unsigned x = *state;
#pragma unroll
  for (int round = 0; round < Rounds; ++round) x = (x ^ (x >> 15)) * 2654435761U + round;
  *state = x;
}

template __global__ void mix<2000>(unsigned*);
