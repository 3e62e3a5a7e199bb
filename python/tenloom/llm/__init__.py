"""Language models, as formulas. They need the extra `llm`."""

from importlib.util import find_spec as _find_spec

if _missing := [
    name
    for name in ("gguf", "huggingface_hub", "jinja2", "safetensors", "tokenizers")
    if not _find_spec(name)
]:
    raise ImportError(f"language models need {_missing[0]}: run `pip install 'tenloom[llm]'`")

from tenloom.llm._config import Config
from tenloom.llm._loading import load
from tenloom.llm._model import LanguageModel, Session
from tenloom.llm.decoder import Decoder

__all__ = ["Config", "Decoder", "LanguageModel", "Session", "load"]
