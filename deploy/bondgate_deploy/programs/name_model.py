"""Download the model for `detect.names`, and convert it to CTranslate2's format with 8-bit weights."""

import hashlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from bondgate_contracts.base.errors import Unavailable
from bondgate_deploy.programs.programs import Progress
from bondgate_policies.detectors.name_model import CLASSIFIER_FILE, TOKENIZER_FILE, folder, require_libraries

REPOSITORY: Final = "dslim/distilbert-NER"
_REVISION: Final = "dfa2838a127384aabb82ed7719e16dab84c42a2a"
_WEIGHTS_FILE: Final = "model.safetensors"
_SHA256: Final = {
    _WEIGHTS_FILE: "235ecd699f650ca36513b122d11ce5a80339be1388f06c33c2278368b99914e1",
    TOKENIZER_FILE: "cb26b43c98e8266ae3e99c2a583cf8315d73b33a17e6b20b4df7ff1f22392d34",
}
_LAYERS: Final = 6
_HEADS: Final = 12


def install(source: Path | None, progress: Progress) -> Path:
    """Install from Hugging Face, or from a folder with the same two files. Return the model's folder."""
    require_libraries()
    try:
        (target := folder()).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target) as scratch:
            source = source or _download(Path(scratch, "download"), progress)
            _require_pinned(source)
            _convert(source, made := Path(scratch, "made"))
            # The classifier goes last, since it marks the model as installed.
            for file in sorted(made.iterdir(), key=lambda file: file.name == CLASSIFIER_FILE):
                file.replace(target / file.name)
    except OSError as error:
        raise Unavailable("names", f"the model could not be installed in {folder()}: {error.strerror}") from None
    return target


def _download(into: Path, progress: Progress) -> Path:
    from huggingface_hub import hf_hub_download

    progress(f"Downloading {REPOSITORY}, 261 MB, from Hugging Face.")
    try:
        for name in _SHA256:
            hf_hub_download(REPOSITORY, name, revision=_REVISION, local_dir=into, token=False)
    except Exception as error:  # The hub's errors and those of its HTTP client share no base class.
        cause = str(error).strip().partition("\n")[0][:160]
        raise Unavailable("names", f"{REPOSITORY} could not be downloaded: {cause}") from None
    return into


def _require_pinned(source: Path) -> None:
    for name, expected in _SHA256.items():
        if not (source / name).is_file():
            raise Unavailable("names", f"{source} lacks {name}, from {REPOSITORY}")
        with (source / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                raise Unavailable("names", f"{name} is not the file of {REPOSITORY} at revision {_REVISION}")


def _convert(source: Path, target: Path) -> None:
    """CTranslate2's own converter would need PyTorch and Transformers."""
    import numpy
    from ctranslate2 import specs
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights = load_file(source / _WEIGHTS_FILE)
    vocabulary = Tokenizer.from_file(str(source / TOKENIZER_FILE)).compile().get_vocab()
    spec = specs.TransformerEncoderModelSpec(_encoder(weights))
    spec.register_vocabulary(sorted(vocabulary, key=vocabulary.__getitem__))
    spec.config.unk_token, spec.config.layer_norm_epsilon = "[UNK]", 1e-12
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(source / TOKENIZER_FILE, target / TOKENIZER_FILE)
    numpy.savez(target / CLASSIFIER_FILE, weight=weights["classifier.weight"], bias=weights["classifier.bias"])


def _encoder(weights: dict[str, Any]) -> Any:
    """Put DistilBERT's weights in their places."""
    import numpy
    from ctranslate2 import specs

    def joined(prefix: str, *names: str) -> list[Any]:
        parts = [[weights[f"distilbert.{prefix}.{name}.{part}"] for name in names] for part in ("weight", "bias")]
        return list(map(numpy.concatenate, parts))

    encoder = specs.TransformerEncoderSpec(
        _LAYERS, _HEADS, pre_norm=False, activation=specs.Activation.GELU, layernorm_embedding=True
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["distilbert.embeddings.word_embeddings.weight"]
    encoder.position_encodings.encodings = weights["distilbert.embeddings.position_embeddings.weight"]
    encoder.layernorm_embedding.gamma, encoder.layernorm_embedding.beta = joined("embeddings", "LayerNorm")
    for number, layer in enumerate(encoder.layer):
        prefix, attention, ffn = f"transformer.layer.{number}", layer.self_attention, layer.ffn
        inward, outward = attention.linear
        inward.weight, inward.bias = joined(f"{prefix}.attention", "q_lin", "k_lin", "v_lin")
        outward.weight, outward.bias = joined(prefix, "attention.out_lin")
        attention.layer_norm.gamma, attention.layer_norm.beta = joined(prefix, "sa_layer_norm")
        ffn.linear_0.weight, ffn.linear_0.bias = joined(prefix, "ffn.lin1")
        ffn.linear_1.weight, ffn.linear_1.bias = joined(prefix, "ffn.lin2")
        ffn.layer_norm.gamma, ffn.layer_norm.beta = joined(prefix, "output_layer_norm")
    return encoder
