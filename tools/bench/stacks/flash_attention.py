"""flash_attention.py LIBRARY: a prefill with vLLM's FlashAttention-2, which is checked against PyTorch on the CPU."""

import sys

import torch
from steps import run_steps

torch.ops.load_library(sys.argv[1])
torch.manual_seed(0)
TOKENS, WIDTH = 512, 128
q, k, v = (torch.randn(TOKENS, 8, WIDTH, dtype=torch.bfloat16).cuda() for _ in range(3))
ends = torch.tensor([0, TOKENS], dtype=torch.int32).cuda()
outputs: list[torch.Tensor] = []


def prefill() -> bytes:
    lengths = (ends, ends, None, None, None, None, TOKENS, TOKENS)
    options = (0.0, WIDTH**-0.5, False, True, -1, -1, 0.0, False, 0, None)
    outputs.append(torch.ops._vllm_fa2_C.varlen_fwd(q, k, v, None, *lengths, *options)[0].cpu().float())
    return bytes(outputs[0].numpy().tobytes())


run_steps({"prefill": prefill})
heads_first = (each.cpu().float().transpose(0, 1) for each in (q, k, v))
expected = torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(0, 1)
torch.testing.assert_close(outputs[0], expected, atol=3e-2, rtol=3e-2)
