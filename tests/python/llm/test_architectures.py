"""Logits against transformers', from folders and from GGUF files."""

import json

import numpy as np
import pytest
import torch
import transformers
from helpers.language_models import as_gguf, distance, ids, logits_of, network, saved

import tenloom
from tenloom import topi

LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 75, "rope_theta": 500.0}
SLIDING = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
NETWORKS = {
    "tied": ("llama", {"tie_word_embeddings": True, "num_key_value_heads": 1}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama3": ("llama", {"rope_parameters": LLAMA3 | SCALED}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
    "mistral": ("mistral", {"sliding_window": 7}),
    "qwen2": ("qwen2", SLIDING | {"rope_parameters": {"rope_type": "yarn"} | SCALED}),
    "qwen3": ("qwen3", {"head_dim": 24}),
}


def fed_in_parts(model, tokens):
    """A prompt, single tokens, and then several again."""
    session = model.session()
    parts = [tokens[:21], *([token] for token in tokens[21:25]), tokens[25:]]
    return np.concatenate([session.feed(part, all_logits=True) for part in parts])


@pytest.mark.parametrize("name", NETWORKS)
def test_logits_match_transformers(name, tmp_path):
    kind, options = NETWORKS[name]
    module, tokens = network(kind, **options), ids(290)
    model = tenloom.llm.load(saved(module, tmp_path))
    assert distance(fed_in_parts(model, tokens), logits_of(module, tokens)) < 1e-5


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
def test_a_gguf_file_gives_the_same_logits(kind, tmp_path):
    module, tokens = network(kind, head_dim=16), ids(40)
    model = tenloom.llm.load(as_gguf(saved(module, tmp_path)))
    assert distance(fed_in_parts(model, tokens), logits_of(module, tokens)) < 1e-5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves_in_shards_with_an_older_configuration(dtype, tmp_path):
    module = network(rope_parameters=LLAMA3 | SCALED).to(dtype)
    saved(module, tmp_path, max_shard_size="100KB")
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8-sig")
    exact = network(rope_parameters=LLAMA3 | SCALED)
    exact.load_state_dict(module.state_dict())
    assert (
        distance(fed_in_parts(tenloom.llm.load(tmp_path), ids(40)), logits_of(exact, ids(40)))
        < 1e-5
    )


YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 500.0}
EDITS = {
    "a tied head that differs": ("llama", {"tie_word_embeddings": True}),
    "layer types": (
        "mistral",
        {"sliding_window": 7, "layer_types": ["full_attention", "sliding_attention"]},
    ),
    "yarn": ("qwen2", {"rope_parameters": YARN, "original_max_position_embeddings": 30}),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_folder_means_what_it_does_to_transformers(name, tmp_path):
    kind, change = EDITS[name]
    saved(network(kind), tmp_path, max_shard_size="100KB")
    saved(network(kind), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).requires_grad_(False)
    assert (
        distance(fed_in_parts(tenloom.llm.load(tmp_path), ids(40)), logits_of(theirs, ids(40)))
        < 1e-5
    )


def test_a_user_changes_the_formula(folder):
    class WithRelu(tenloom.llm.Decoder):
        def feed_forward(self, x, layer):
            gate, up = self.linear(x, f"blk.{layer}.ffn_gate", f"blk.{layer}.ffn_up")
            return self.linear(topi.nn.relu(gate) * up, f"blk.{layer}.ffn_down")[0]

    ours = fed_in_parts(tenloom.llm.load(folder, decoder=WithRelu), ids(30))
    assert distance(ours, logits_of(network(hidden_act="relu"), ids(30))) < 1e-5
