#if __has_include("kernels.hpp")
#include <cstdio>

#include "kernels.hpp"

#ifdef OWN_COPY
__constant__ float gain;
#endif

int main() { std::printf("%d\n", kernels::handles::amplify().max_active_blocks(256)); }
#endif
