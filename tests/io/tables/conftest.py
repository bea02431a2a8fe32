import gzip

import pytest

import graphdecant as gd


@pytest.fixture(params=["read", "convert"])
def read(request, tmp_path):
    def read(nodes, edges, suffix=".csv", **options):
        paths = {}
        for name, text in (("nodes", nodes), ("edges", edges)):
            if text is not None:
                data = text.encode() if isinstance(text, str) else text
                paths[name] = tmp_path / f"{name}[1]{suffix}"
                paths[name].write_bytes(gzip.compress(data) if suffix.endswith("gz") else data)
        if request.param == "convert":
            return gd.convert(**paths, **options, output=tmp_path / "out.graph")
        return gd.read(**paths, **options)

    return read
