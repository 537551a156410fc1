# The kernels that the default model needs, in order of first use. They are compiled first.
embed<half, 256>
rms_norm<256>
linear<half, 256, 4, Store>
rotate_and_store<64>
attend<64>
linear<half, 256, 1, Add>
linear<half, 256, 4, Silu>
linear<half, 1024, 1, Add>
