import pipelines
import pytest


@pytest.fixture
def run(cli, direct, tmp_path):
    """Write a pipeline's file, and run it into the folder `out`."""

    def run(sources, steps, *flags, out="out", **more):
        path = pipelines.write_file(tmp_path, sources, steps, **more)
        return cli("curate", path, "--out", tmp_path / out, "--json", *flags)

    return run


@pytest.fixture
def steps(questions):
    return [
        {"filter": {"where": "score > 1"}},
        {"decontaminate": {"data": [questions]}},
        {"dedup": {}},
        {"trim": {}},
    ]


@pytest.fixture
def sources(tmp_path):
    pipelines.write_source(tmp_path, "web", [0, 1])
    pipelines.write_source(tmp_path, "books", [1, 2])
    return ["web", "books"]
