import homes
import pytest


@pytest.fixture(params=homes.HOMES)
def home(request, tmp_path):
    """Moves an array, and has the options that make it come in blocks."""

    def move(X):
        return homes.HOMES[request.param](X, tmp_path)

    move.options = {"max_memory": homes.memory_for(request.param)}
    return move
