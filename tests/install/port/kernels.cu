#ifdef KPACK_PORT_CHECKS
#if !(FROM_FOLDER && FROM_OPTIONS && FROM_FLAGS && defined(NDEBUG) && __cplusplus >= 202002L) || defined(FOR_HOST_ONLY)
#error The package lacks flags that a CUDA target gets.
#endif
static_assert(sizeof(TEXT) == sizeof("a b"));
#endif

__constant__ float gain;

__global__ void amplify(float* values) { values[threadIdx.x] = sinf(values[threadIdx.x]) * gain; }
