import pytest

from laneway.store.database import Database


@pytest.fixture
def db(tmp_path, database_url):
    with Database(tmp_path, database_url) as opened:
        yield opened
