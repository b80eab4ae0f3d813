import pytest
import torch

from nearfield.core.checkpoints import load_checkpoint


@pytest.fixture
def load(tmp_path):
    def run(content, module, **options):
        torch.save(content, tmp_path / "file")
        return load_checkpoint(tmp_path / "file", module, **options)

    return run
