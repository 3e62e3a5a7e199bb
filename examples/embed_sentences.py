"""Embeds sentences with MiniLM, and finds the nearest to each.

It needs `pip install onnx huggingface_hub tokenizers`, and downloads 90 MB the first time.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tenloom

NAME = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sleeps on the sofa.",
    "Shares fell sharply on Monday.",
    "A kitten is napping on the couch.",
    "The stock market had a bad day.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
tokenizer.enable_padding()
model = tenloom.from_onnx(hf_hub_download(NAME, "onnx/model.onnx"))  # For any batch and length.

sentences = sys.argv[1:] or SENTENCES
encodings = tokenizer.encode_batch(sentences)
ids = np.array([encoding.ids for encoding in encodings])
mask = np.array([encoding.attention_mask for encoding in encodings])
states = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))

embeddings = (states * mask[..., None]).sum(1)
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
similarity = embeddings @ embeddings.T
np.fill_diagonal(similarity, -1)
for sentence, row in zip(sentences, similarity, strict=True):
    print(f"{row.max():.2f}  {sentence}  ~  {sentences[row.argmax()]}")
