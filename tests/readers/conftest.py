import pytest

from pacbayes._read import ReadOptions, limits, read_table


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name that says nothing of the format, and give its path."""

    def save(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def read(write):
    return lambda content, **options: read_table(write(content), ReadOptions(**options))


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 97)
    monkeypatch.setattr(limits, "CHUNK_CELLS", 14)
    monkeypatch.setattr(limits, "CHUNKS_PER_PARTITION", 4)
