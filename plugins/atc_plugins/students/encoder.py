import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import atc
from atc_plugins.encoders.architectures import architecture_of
from atc_plugins.encoders.packing import Packs, lay_out
from atc_plugins.encoders.source import Encoder, EncoderModel, EncoderParams
from atc_plugins.encoders.trimming import write_checkpoint
from atc_plugins.finetune import Finetune, FinetuneParams
from atc_plugins.text.context import side_offsets
from atc_plugins.text.structure import turn_taking

if TYPE_CHECKING:
    from atc_plugins.encoders.network import Slice


class StudentParams(EncoderParams):
    # The student keeps a checkpoint of its own, so only training reads this one.
    encoder: atc.TrainingFile | None = atc.fixed("minilm", about="A BERT-shaped preset, Hugging Face name or folder.")
    keep_layers: int | None = atc.fixed(6, ge=1, about="Use only the encoder's lowest layers.")
    layers: Annotated[int, Field(ge=1)] | Literal["all"] = atc.fixed(3, about="Layers to tune; `all` adds embeddings.")
    learning_rate: float = atc.tuned(4e-4, 1e-4, 6e-4, log=True, gt=0, about="Peak learning rate of the top layer.")
    epochs: int = atc.fixed(4, ge=1, about="Passes; the learning rate falls to zero over them.")
    batch_size: int = atc.fixed(512, ge=16, about="Tokens a batch.")
    temperature: float = atc.fixed(2.0, ge=1, le=10, about="Above 1, the teacher's unlikely classes count more.")

    @property
    def tuning(self) -> FinetuneParams:
        shared = {name: value for name, value in self if name in FinetuneParams.model_fields}
        return FinetuneParams(**shared, top=self.source.depth, head_rate=10, validations=0)


class EncoderStudent(atc.Student):
    """A small pretrained encoder, fine-tuned and then kept as one frozen checkpoint with a linear head."""

    name = "encoder_student"
    window = atc.Window(1, 1)
    runtime, tolerance = EncoderModel.runtime, EncoderModel.tolerance
    trials, tuning_folds, tuning_sample = Finetune.trials, Finetune.tuning_folds, Finetune.tuning_sample
    rehearsals = 1
    Params = StudentParams
    params: StudentParams

    @classmethod
    def prepare(cls, params: StudentParams, language: str) -> Mapping[str, Any]:
        return params.settled(language)

    @classmethod
    def choose_device(cls, requested: str) -> str:
        return Finetune.choose_device(requested)

    def teach(self, texts: atc.Texts, targets: atc.Probabilities) -> None:
        from atc_plugins.students.tuning import tuned

        params, source = self.params, self.params.source
        if not (names := architecture_of(source.checkpoint.config)):
            family = source.checkpoint.setting("model_type")
            raise atc.AtcError(f"a student needs a BERT-shaped encoder, such as minilm, and {family} is not one")
        source.fetch()
        model = Finetune(params.tuning, self.heads, self.seed, self.device)
        tensors, head = tuned(model, names, texts, self.softened(targets, params.temperature))
        self.depth = source.depth
        self.weights, self.indicators, self.bias = (
            np.ascontiguousarray(params.temperature * head[name].T)
            for name in ("vectors.weight", "indicators.weight", "vectors.bias")
        )
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        write_checkpoint(Path(self._scratch.name), source.checkpoint, tensors)
        self._open(Path(self._scratch.name))

    def _open(self, folder: Path) -> None:
        own = {"encoder": str(folder.resolve()), "revision": None}
        self._encoder: Encoder = self.params.source.original.model_copy(update=own)
        self._frozen: dict[bool, Slice] = {}

    def _logits(self, texts: atc.Texts, *, bf16: bool) -> NDArray[np.float32]:
        from atc_plugins.encoders.engine import build_slice, encode, frozen

        if bf16 not in self._frozen:
            network = build_slice(self._encoder.checkpoint, 0, self.depth, {})
            self._frozen[bf16] = frozen(network, self.device, bf16=bf16)
        packs = Packs(**lay_out(texts.corpus, self._encoder))
        vectors = np.empty((1, len(texts.corpus), len(self.weights)), np.float32)
        sides = side_offsets(texts.window)[1:]
        work = atc.Work(texts.source.threads, self.device, np.zeros, lambda _: False, kept=self._frozen)
        encode(self._frozen[bf16], packs, work, vectors=vectors, sides=sides, only=texts.rows)
        return np.asarray(vectors[0, texts.rows] @ self.weights + self._offsets(texts))

    def _offsets(self, texts: atc.Texts) -> NDArray[np.float32]:
        """Without speakers or context, the one indicator is the same for every row."""
        plain = not (texts.corpus.speaker or texts.window.offsets)
        return np.asarray(self.bias + (self.indicators[0] if plain else turn_taking(texts) @ self.indicators))

    def predict(self, texts: atc.Texts) -> atc.Probabilities:
        return self.heads.softmax(self._logits(texts, bf16=self._encoder.uses_bf16(self.device)))

    def to_onnx(self, folder: Path, texts: atc.Texts) -> tuple[dict[str, NDArray[Any]], atc.Probabilities]:
        from atc_plugins.students.graph import write_graph

        head = self.weights, self._offsets(texts)
        inputs, texts = write_graph(folder, self._encoder, self.depth, head, texts)
        return inputs, self.heads.softmax(self._logits(texts, bf16=False))

    def save(self, folder: Path) -> None:
        super().save(folder)
        shutil.copytree(self._encoder.encoder, folder / "encoder", copy_function=shutil.copyfile)
        (folder / "encoder").chmod(folder.stat().st_mode)

    def load(self, folder: Path) -> None:
        super().load(folder)
        self._open(folder / "encoder")

    @classmethod
    def cost(cls, params: StudentParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return Finetune.cost(params.tuning, texts, heads, device)

    @classmethod
    def predict_cost(cls, params: StudentParams, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return params.source.pass_seconds(texts, device, params.source.depth)


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [EncoderStudent]
