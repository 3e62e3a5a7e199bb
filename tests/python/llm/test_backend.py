"""transformers' own `generate`, through the backend."""

import torch
from helpers.language_models import ids, network


def test_generate_with_a_static_cache_gives_eager_modes_logits():
    module, prompt = network(num_hidden_layers=1), torch.tensor([ids(9)])
    options = {"cache_implementation": "static", "do_sample": False, "output_logits": True}
    options |= {"min_new_tokens": 5, "max_new_tokens": 5, "return_dict_in_generate": True}
    expected = module.generate(prompt, **options).logits
    module.forward = torch.compile(module.forward, backend="tenloom")
    torch.testing.assert_close(module.generate(prompt, **options).logits, expected)
