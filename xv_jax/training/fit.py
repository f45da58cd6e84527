"""Training a classifier on one or more views: the student, a teacher or a frame encoder."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from etils import epath

from xv_jax.datasets.clips import Clip
from xv_jax.datasets.pipeline import Loading, Stream, batches
from xv_jax.errors import InputError
from xv_jax.models.network import Params
from xv_jax.runs.backbones import Backbone
from xv_jax.runs.model import Model
from xv_jax.runs.workdir import check_recipe, write_record
from xv_jax.training.evaluation import score_clips, summarise_clips
from xv_jax.training.loop import train
from xv_jax.training.objective import Classification, Extra, Head
from xv_jax.training.step import Schedule
from xv_jax.video.sampling import Views

_VALIDATION_CLIPS = 2000


@dataclasses.dataclass(frozen=True)
class Job:
    """A training run, checked on creation so that mistakes show before any work is done."""

    workdir: epath.Path
    model: Model
    backbone: Backbone
    schedule: Schedule
    seed: int
    recipe: Mapping[str, Any]  # the settings that decide the result, by config key
    loading: Loading
    max_unreadable: float = 0.05
    label: str = "Training"
    drop_tokens: float = 0.0

    def __post_init__(self) -> None:
        self.model.architecture.check(self.model.clip.frames, self.model.clip.size)
        devices, size = jax.device_count(), self.schedule.batch_size
        if size % devices:
            raise InputError(
                f"train.batch_size is {size}, which {devices} devices cannot share equally; "
                f"use a multiple, such as {size + -size % devices}"
            )
        check_recipe(self.workdir, self.recipe)

    def fit(
        self,
        streams: Mapping[str, Stream],
        validation: Mapping[str, Sequence[Clip]],
        *,
        extra: Extra | None = None,
        constants: Any = (),
        paired: bool = False,
    ) -> Params:
        """Trains or resumes. Validation takes one view of an even sample of each list."""
        model, schedule = self.model, self.schedule
        write_record(self.workdir, model=model.to_json(), recipe=self.recipe)
        heads = {view: Head(c.sizes, c.multi_label) for view, c in model.heads.items()}
        rotate = any(stream.augment.rotate for stream in streams.values())

        def validate(params: Params) -> dict[str, float]:
            found: dict[str, float] = {}
            for view, clips in validation.items():
                sample = clips[:: -(-len(clips) // _VALIDATION_CLIPS)]
                scores, _ = score_clips(model, params, sample, view, Views(), label="Validating")
                metrics = summarise_clips(scores, sample, model.heads[view])
                shown = ("top1", "map", "verb_top1", "noun_top1")
                found |= {f"{view}/{name}": metrics[name] for name in shown if name in metrics}
            return found

        return train(
            self.workdir,
            schedule,
            Classification(
                model.network,
                heads,
                model.clip.size,
                schedule.label_smoothing,
                rotate,
                self.drop_tokens,
                extra,
            ),
            lambda steps: batches(
                streams,
                model.clip,
                steps,
                batch_size=schedule.batch_size,
                seed=self.seed,
                paired=paired,
                loading=self.loading,
            ),
            shapes=model.network.shapes,
            initial=lambda: self.backbone.initial(model, self.seed),
            constants=constants,
            validate=validate if validation else None,
            views=len(streams),
            max_unreadable=self.max_unreadable,
            label=self.label,
        )
