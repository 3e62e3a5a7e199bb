"""Small random models, as folders and GGUF files, and what transformers makes of them."""

import json
import runpy
from pathlib import Path

import gguf
import numpy as np
import tokenizers
import torch
import transformers

gguf_files = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "gguf_files.py"))

TEXT = "The sky is blue, isn't it? 12345 naïve cafés 日本語 🦙🦙\n\n  and so on."
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Where each type's float16 scales are in a block, and a size for them that suits random bytes.
K_TYPES = {
    "Q4_K": ((0, 2), (3e-4, 2e-3)),
    "Q5_K": ((0, 2), (1e-4, 1e-3)),
    "Q6_K": ((208,), (5e-5,)),
}


def network(kind="llama", **options):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 301}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 300}
    ends = {"bos_token_id": 0, "eos_token_id": 1, "initializer_range": 0.08}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes | ends | options)
    module = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in module.parameters():
        if weight.ndim == 1:
            weight += 0.2 * torch.randn_like(weight)
    return module


def logits_of(module, ids):
    return module(torch.tensor([list(ids)])).logits[0].float().numpy()


def distance(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).max() / np.ptp(theirs)


def ids(count, seed=0):
    return np.random.default_rng(seed).integers(2, 301, count).tolist()


def trained_tokenizer():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=301,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([TEXT], trainer)
    return backend


def saved(module, folder, **options):
    module.save_pretrained(folder, **options)
    trained_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    return folder


def encoded(values, name):
    """`gguf` cannot quantize to the K types, and any bytes will do for them."""
    kind = gguf.GGMLQuantizationType[name]
    if name not in K_TYPES:
        return gguf.quantize(values, kind), kind
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(values.size)
    blocks = random.integers(0, 256, (len(values), values.shape[1] // elements, size), "uint8")
    for place, scale in zip(*K_TYPES[name], strict=True):
        halves = np.float16(random.uniform(scale / 2, scale, (*blocks.shape[:2], 1)))
        blocks[..., place : place + 2] = halves.view("uint8")
    return blocks.reshape(len(values), -1), kind


def as_gguf(folder, kind="F32"):
    path = folder / f"{kind}.gguf"
    gguf_files["write"](folder, path, lambda _, values: encoded(values, kind), "gpt-2")
    return path
