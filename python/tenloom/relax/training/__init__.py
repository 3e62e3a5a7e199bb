"""Losses, optimizers, and a loop that joins them to `transform.Gradient`."""

from typing import Any

from tenloom import _spellings
from tenloom.relax.training import loss, optimizer, utils
from tenloom.relax.training.trainer import SetupTrainer, Trainer
from tenloom.relax.training.utils import AppendLoss

__all__ = ["AppendLoss", "SetupTrainer", "Trainer", "loss", "optimizer", "utils"]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
