// Small enough to ship as SASS for every GPU.
__global__ void mix_any(unsigned* state, int rounds) {
  unsigned x = *state;
  for (int round = 0; round < rounds; ++round) x = (x ^ (x >> 15)) * 2654435761U + round;
  *state = x;
}
