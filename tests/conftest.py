import pytest
from hypothesis import settings

from deviance.design import compiled, matrix
from deviance.estimation import rows, search

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def as_if_large(monkeypatch):
    """Call it to send small tables the way that large ones go: compiled parts, many blocks, a first fit to a sample."""

    def switch(block_rows=64, absorb_from=None):
        monkeypatch.setattr(matrix, "_SMALL_CELLS", 0)
        monkeypatch.setattr(rows, "BLOCK_ROWS", (block_rows, block_rows))
        monkeypatch.setattr(search, "PILOT_FROM_ROWS", 1000)
        if absorb_from:
            monkeypatch.setattr(compiled, "ABSORB_FROM", absorb_from)
            monkeypatch.setattr(compiled, "_JOINED_CELLS", 1)

    return switch
