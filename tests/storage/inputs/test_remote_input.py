"""Input from an S3 server, a web server and a mock of the Hugging Face Hub, all on loopback."""

import hashlib
import io
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
import tiny
from servers import free_port, program, running

from nearfield.storage import open_result
from nearfield.storage.inputs.remote import local_path, local_paths

pytestmark = [pytest.mark.usefixtures("direct"), pytest.mark.xdist_group("remote")]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    import s3fs

    port = free_port()
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("s3") / "log"
    variables = {
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    variables |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        with running([program("moto_server"), "-H", "127.0.0.1", "-p", port], log, url):
            (files := s3fs.S3FileSystem()).mkdir("bucket")
            yield files


def test_a_remote_folder_is_followed_as_it_changes(bucket, knn, tmp_path):
    for name, text in tiny.documents(6).items():
        bucket.pipe(f"bucket/my corpus/{name}.txt", text.encode())
    assert knn("s3://bucket/my corpus", tmp_path / "map").json["documents"] == 6
    kept = local_path("s3://bucket/my corpus/doc-0-1.txt").stat().st_ino
    bucket.rm("bucket/my corpus/doc-0-5.txt")
    bucket.pipe("bucket/my corpus/doc-0-0.txt", b"changed")
    summary = knn("s3://bucket/my corpus/*.txt", tmp_path / "map").json
    assert (summary["documents"], summary["embedded"]) == (5, 1)
    first = open_result(tmp_path / "map").chunk(0)
    assert (first.document_id, first.text) == ("doc-0-0.txt", "changed")
    assert local_path("s3://bucket/my corpus/doc-0-1.txt").stat().st_ino == kept


def test_the_other_jobs_read_remote_files(bucket, cli, batches, mmlu, questions, llama, tmp_path):
    np.save(vectors := io.BytesIO(), tiny.topical_vectors(40)[0])
    bucket.pipe({"bucket/v.npy": vectors.getvalue(), "bucket/u.csv": b"id,duration\na,1\nb,2"})
    bucket.put(str(questions), "bucket/mmlu", recursive=True)
    bucket.put(str(llama / "model.safetensors"), "bucket/weights")
    assert cli("neighbors", "s3://bucket/v.npy", "--out", tmp_path / "map").code == 0
    assert batches("s3://bucket/u.csv").json["utterances"] == 2
    assert mmlu("--data", "s3://bucket/mmlu", "--limit", 1).json["questions"] == 3
    flags = "--into", llama, "--out", tmp_path / "model"
    assert cli("checkpoint", "import", "s3://bucket/weights", *flags).code == 0


def test_a_web_server(knn, corpus, tmp_path):
    port = free_port()
    url, command = f"http://127.0.0.1:{port}", [sys.executable, "-m", "http.server", port]
    with running([*command, "-b", "127.0.0.1", "-d", tmp_path], tmp_path / "log", url):
        assert knn(f"{url}/corpus.jsonl", tmp_path / "map").json["documents"] == 20
        knn(f"{url}/gone.jsonl", tmp_path / "map").refused("gone.jsonl", "404")
        refused = knn(f"{url}/corpus.jsonl?token=secret", tmp_path / "map")
    assert (refused.code, "secret" in refused.err) == (2, False)


def test_refusals(bucket, knn, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    knn(corpus, "s3://bucket/map").refused("--out is remote")
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]
    knn("s3://bucket/nothing", "map").refused("s3://bucket/nothing", "nothing is there")


class Slow(BaseHTTPRequestHandler):
    """Also a proxy: it answers for any host, with the address that it was asked for."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        for byte in self.path.encode():
            self.wfile.write(bytes([byte]))
            time.sleep(0.04)


def test_a_download_takes_the_proxy_and_as_long_as_it_needs(monkeypatch):
    import aiohttp

    monkeypatch.setattr("aiohttp.client.DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.5))
    monkeypatch.setattr("nearfield.storage.inputs.remote._SILENT_SECONDS", 0.9)
    address = f"http://127.0.0.1:{free_port()}/nothing-listens-here.txt"
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert local_path(address).read_text() == address
        proxy.shutdown()


class Hub(BaseHTTPRequestHandler):
    """One data set with no folders. Its server has the `files`, and notes what is `asked`."""

    def do_GET(self):
        files, path = self.server.files, unquote(urlsplit(self.path).path)
        self.server.asked.append(path)
        name = path.partition("/main")[2].strip("/")
        if "/resolve/" in path:
            return self.answer(200, files[name])
        if "/tree/" not in path:
            return self.answer(200, b'{"id": "team/set"}')
        if name:
            return self.answer(404, b"{}")
        listed = [
            {"type": "file", "path": n, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for n, data in files.items()
        ]
        self.answer(200, json.dumps(listed).encode())

    def answer(self, status, data):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked = {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_a_second_call_sees_the_hub_as_it_is(hub):
    address = "hf://datasets/team/set"
    for files in ({"a.txt": b"one", "b.txt": b"two"}, {"a.txt": b"new", "c.txt": b"three"}):
        hub.files = files
        assert local_path(f"{address}/a.txt").read_bytes() == files["a.txt"]
        assert {one.name: one.read_bytes() for one in local_path(address).iterdir()} == files
    hub.asked.clear()
    local_paths(f"{address}/{name}" for name in hub.files)
    assert sum(path.endswith("/tree/main") for path in hub.asked) == 1
    assert not any("/resolve/" in path for path in hub.asked)


def test_a_remote_input_cfg_leads_to_the_manifests_beside_it(hub, batches):
    hub.files["mix.yaml"] = b"- {type: nemo, manifest_filepath: m.json}"
    for hours in (1, 2):
        hub.files["m.json"] = json.dumps({"id": "a", "duration": 3600 * hours}).encode()
        outcome = batches("hf://datasets/team/set/mix.yaml", "--batch-size", 1)
        assert outcome.json["hours"] == hours
