"""The local model's arithmetic on a processor with no bfloat16."""

import copy

import pytest
import torch
import transformers

from isamine.synthesis.decoding import compute_in_float32


@pytest.mark.parametrize("tokens", [1, 9])
@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_weights_stay_narrow_and_give_the_logits_of_wide_ones(family, tokens):
    torch.manual_seed(0)
    sizes = {"vocab_size": 700, "hidden_size": 32, "intermediate_size": 600, "num_attention_heads": 2}
    settings = transformers.AutoConfig.for_model(family, num_hidden_layers=2, **sizes)
    narrow = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.bfloat16)
    wide, prompt = copy.deepcopy(narrow).float(), torch.randint(700, (1, tokens))
    compute_in_float32(narrow)
    assert narrow.get_memory_footprint() < 0.51 * wide.get_memory_footprint()
    torch.testing.assert_close(narrow(prompt).logits, wide(prompt).logits, atol=1e-5 if tokens > 1 else 1e-2, rtol=0)
