"""The models that tests/models/trainable/make.py has frozen."""

import json
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERAS = json.loads((ROOT / "tests/models/trainable/keras.json").read_text())


def unpack(name):
    """Into a folder of that name, in the current one."""
    file = (
        "tools/repro/eeg_model.tar.gz" if name == "eeg" else f"tests/models/trainable/{name}.tar.xz"
    )
    if not Path(name).exists():
        with tarfile.open(ROOT / file) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12 has none
            archive.extractall(name)
    return str(Path(name).resolve())


def bits(model):
    return [weight.tobytes() for weight in model.get_weights()]
