import pytest


@pytest.fixture
def fresh_torch_compiler():
    """Forgets what `torch.compile` has cached, and seeds PyTorch."""
    import torch

    torch.compiler.reset()
    torch.manual_seed(1)
