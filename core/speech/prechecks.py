"""What the command checks of local input before a server is started. The flow checks it too."""

from pathlib import Path

from ...storage.inputs.remote import is_remote
from ...storage.speech.manifests import manifest_paths
from .settings import BatchSettings


def check_manifests(manifests: list[str], root: Path, settings: BatchSettings) -> None:
    if not any(map(is_remote, manifests)):
        manifest_paths(manifests)
