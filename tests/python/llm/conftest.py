import pytest
from helpers import language_models

import tenloom


@pytest.fixture(scope="session")
def network():
    return language_models.network()


@pytest.fixture(scope="session")
def folder(network, tmp_path_factory):
    return language_models.saved(network, tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def model(folder):
    return tenloom.llm.load(folder)
