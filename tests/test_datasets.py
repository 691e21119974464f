import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from outside import data_file

from analysis_lib import datasets

CONTENT = b"a stand-in for the table"


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "table").write_bytes(CONTENT)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/table"
        server.shutdown()


def test_download(address, tmp_path):
    path = datasets.download(address, hashlib.sha256(CONTENT).hexdigest(), tmp_path / "cache")
    assert (path.name, path.read_bytes()) == (datasets.TABLE, CONTENT)


def test_a_wrong_checksum_keeps_nothing(address, tmp_path):
    with pytest.raises(ValueError, match="SHA256"):
        datasets.download(address, folder=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_another_file_under_the_name_is_refused(tmp_path, monkeypatch):
    (tmp_path / datasets.TABLE).write_bytes(CONTENT)
    monkeypatch.setenv("DISCRETE_FDR_DATA", str(tmp_path))
    with pytest.raises(ValueError, match="not the published table"):
        datasets.hedenfalk_tests()


def test_both_routes_agree():
    data_file(datasets.TABLE)
    pd.testing.assert_frame_equal(
        datasets.tests_from_table().to_frame(), datasets.tests_from_ranks().to_frame()
    )
    pd.testing.assert_frame_equal(
        datasets.ranks_from_table(), pd.read_csv(datasets.RANKS, index_col="row")
    )
