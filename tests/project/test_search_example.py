"""The corpus handling of examples/search.py, which runs before the model is downloaded."""

import pytest
import search

CORPUS_TEXT = "Crème brûlée\r\nA naïve café\r\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_corpus_that_is_not_utf8_is_rejected(tmp_path, capsys, encoding):
    corpus_path = tmp_path / "corpus.txt"
    corpus_path.write_bytes(CORPUS_TEXT.encode(encoding))
    with pytest.raises(SystemExit, match="2"):
        search.main(["--corpus", str(corpus_path)])
    assert f"{corpus_path} is not UTF-8" in capsys.readouterr().err
