"""The base config: every key, with its default and meaning.

A file in `configs/` starts from `base()` and changes a few keys. On the command line, any key
is `--config.KEY=VALUE`.
"""

from typing import Any

from ml_collections import ConfigDict

VIT_B = "google/vit-base-patch16-224"
KINETICS_SWIN_B = "https://download.pytorch.org/models/swin3d_b_1k-24f7c7c6.pth"  # torchvision's
SIGLIP = "google/siglip-base-patch16-224"


def _view() -> dict[str, Any]:
    return {
        # "own" reads `train` and `val`. The others are in docs/benchmarks.md.
        "dataset": "own",
        "dir": "",  # the dataset's folder, if it is not its usual one inside data_dir
        "train": "",  # a list file, or a folder of class folders
        "val": "",
    }


def _backbone() -> dict[str, Any]:
    return {
        # vivit_, timesformer_ or swin_, then micro, tiny, small or base.
        "name": "vivit_base",
        # A hub name, URL, file or run. It sets the sizes; an image model takes `name`'s kind.
        "weights": "",
        # Sizes that replace the named ones; 0 keeps them.
        "width": 0,
        "depth": 0,
        "heads": 0,
        "patch": 0,
        "tubelet": 0,
        "motion": False,  # see optical flow, in place of colours
        "cell": 0,  # average the flow over squares of this many pixels, which `patch` then counts
        "drop_tokens": 0.0,  # the share skipped in each training step, by a vivit only
    }


def base() -> ConfigDict:
    """ViViT-B on 16 frames of 224 pixels, with the loss calibrated."""
    return ConfigDict(
        {
            "task": "crossview",  # or "zeroshot"
            "seed": 0,
            "data_dir": "data",  # holds a folder for each dataset
            # For features. Unset: under XDG_CACHE_HOME; or, on several hosts, in the workdir.
            "cache_dir": "",
            "source": _view(),  # the third-person view, or the seen classes
            "target": _view(),  # the first-person view, or the unseen classes
            "data": {
                "holdout": 0.15,  # the share kept for validation when there is no `val`
                "limit": 0,  # use only this many clips of each list; 0 for all
                "max_unreadable": 0.05,  # the share of a list that may be missing or damaged
                "memory_gb": 4.0,  # videos whose frames fit in this are decoded only once
                "threads": 0,  # decoding threads; 0 for one a core
                "processes": -1,  # decoding processes in their place; -1 uses them from 8 cores
            },
            "clip": {
                "frames": 16,
                "size": 224,
                "seconds": 64 / 30,  # the time that a clip covers; 0 for the whole segment
                "squash": False,  # resize the whole picture to a square instead of cropping one
            },
            "augment": {
                "zoom": 0.7,  # the smallest crop, as a share of the picture's short side
                "stretch": 0.15,  # the largest log of a crop's aspect ratio
                "trim": 0.75,  # the shortest clip, as a share of its usual time
                "colour": 0.3,  # the largest change of brightness, contrast and saturation
                "rotate": 0.0,  # the largest turn, in degrees
                "flip": True,  # never applied to a view whose class names mention left or right
                "scatter": False,  # take each frame anywhere in its part of the clip, as TSN does
            },
            "model": _backbone(),
            "teacher": _backbone()
            | {
                "name": "swin_base",
                "steps": 0,  # first train it on both views for this many steps
                "live": False,  # run it on every augmented clip instead of caching its features
            },
            "loss": {
                "weight": 0.1,  # the paper's lambda; 0 turns the term off, and the teacher with it
                "alpha": 0.75,
                "beta": 200.0,
                "mean_distance": 0.5,  # Dx is scaled to this mean; 0 leaves the teacher's scale
                "video_distance": "teacher",  # Dx: or "pixels"
                "attention_distance": "kl",  # Da: or "l2"
                "layers": (),  # the layers that are tied, counted from 1; () for all
                "paired": False,  # tie only clips with the same `pair`
            },
            "train": {
                "steps": 0,  # 0 takes them from `epochs`
                "epochs": 30.0,  # passes over the target's clips
                "batch_size": 16,  # clips of each view, over all devices
                "optimizer": "adamw",  # or "muon"; or "sgd", with momentum 0.9
                "learning_rate": 5e-5,  # the peak, before cosine decay
                "head_rate": 20.0,  # how much faster the heads learn, on a pretrained backbone
                "warmup": 0.05,  # as a share of the steps
                "weight_decay": 0.05,
                "clip_norm": 1.0,  # the largest gradient norm; 0 for no limit
                "label_smoothing": 0.1,
                "checkpoint_every": 1000,
                "validate_every": 1000,  # 0 for never
                "log_every": 50,
            },
            "test": {
                "clips": 1,  # temporal views; 0 for as many as cover the video
                "crops": 3,
                "pool": "mean",  # or "max"
                "zoom": 1.0,  # each crop's side, as a share of the largest
                "trim": 1.0,  # each clip's time, as a share of its usual time
            },
            "ensemble": "",  # another run, whose test probabilities are averaged with this one's
            # For task="zeroshot", whose frame encoder is `model.weights`.
            "zeroshot": {
                "names": SIGLIP,  # what embeds class names: SigLIP, or a word2vec or GloVe file
                "rename": "",  # other words for some names, as "Skijet=jet ski;YoYo=yoyo"
                "exclude": "",  # source classes to remove beyond the overlaps found, as "a;b"
                "finetune": False,  # first train the encoder on the source, as `train` says
                "frames": 3,  # frames of each video; for a video model, clips
                "pooling": "mean",  # or "gmil", "nbnn" or "fisher"
                "bags": 5,  # GMIL's H
                "neighbours": 200,  # GMIL's k
                "rank": "",  # URL's D: a number, "low" or "high"; unset is twice the classes
                "affinity": "gaussian",  # or "cross_entropy"
                "readout": "ridge",  # or "centred" or "paper"
                # Chosen on held-out classes; the first stays unless another is clearly better.
                "rhos": (0.1, 0.0),  # eta over the number of videos
                "adaptations": (0.0, 1.0),  # TJM's strength; 0 is off
                "blends": (0.0, 0.01, 0.03),  # URL's weight beside SigLIP's own similarity
                "transductive": False,  # let TJM see the test videos
                "splits": 10,  # random sets of classes
                "compare": False,  # also run every baseline and ablation
            },
            "compute": {
                "dtype": "auto",  # bfloat16 on accelerators and float32 on CPUs; or either name
                "remat": False,  # recompute activations, to save memory
            },
        }
    )


def base_benchmark(source: str, target: str, variant: str) -> ConfigDict:
    """ViT-B inflated from ImageNet, with the Kinetics Swin-B as teacher; or the paper's recipe."""
    config = base()
    config.source.dataset, config.target.dataset = source, target
    config.model.weights, config.teacher.weights = VIT_B, KINETICS_SWIN_B
    config.train.update(checkpoint_every=2000, validate_every=5000)
    if variant == "paper":
        use_paper_recipe(config)
    return config


def use_paper_loss(config: ConfigDict) -> None:
    """CVAR's printed constants, on the teacher's own scale."""
    config.loss.update(weight=5e-3, alpha=0.75, beta=200.0, mean_distance=0.0)


def use_paper_recipe(config: ConfigDict) -> None:
    """CVAR's Section 4.1. It names no initial weights, and no published ViT-B has its 8 heads."""
    use_paper_loss(config)
    config.model.update(name="vivit_base", weights="", heads=8, motion=False)
    config.clip.update(frames=16, size=224, seconds=64 / 30)
    config.teacher.live = True
    config.train.update(optimizer="sgd", learning_rate=0.00125, steps=0, epochs=50.0, batch_size=16)
    config.train.head_rate = 1.0
    config.train.update(warmup=0.0, weight_decay=1e-4, clip_norm=0.0, label_smoothing=0.0)
    config.test.update(clips=1, crops=3, pool="mean")


def base_zero_shot(variant: str) -> ConfigDict:
    """SigLIP with a fitted correction; or, for "paper", URL's Section 4.1."""
    config = base()
    config.task = "zeroshot"
    config.model.update(name="", weights=SIGLIP)
    if variant == "paper":
        config.model.weights = "timm/resnet200d.ra2_in1k"  # timm's only ResNet-200 with weights
        config.zeroshot.update(names="data/GoogleNews-vectors-negative300.bin.gz", frames=25)
        config.zeroshot.update(
            pooling="gmil", rank="high", affinity="cross_entropy", readout="paper"
        )
        config.zeroshot.update(rhos=(0.1, 0.01, 1.0), adaptations=(1.0, 0.1, 10.0))
        # TSN's practices, for where the encoder is fine-tuned.
        config.clip.update(frames=3, seconds=0.0)
        config.augment.update(scatter=True, trim=1.0)
        config.train.update(optimizer="sgd", learning_rate=1e-3, weight_decay=5e-4, batch_size=32)
        config.train.update(head_rate=10.0, clip_norm=20.0, label_smoothing=0.0)
    return config


def use_small_models(config: ConfigDict) -> None:
    """A student and a teacher that learn from scratch in minutes on a CPU."""
    config.clip.update(frames=8, size=48)
    config.model.update(cell=0, tubelet=0)
    config.teacher.update(cell=0, tubelet=0, patch=0)
    config.model.update(name="vivit_micro", weights="", heads=0, patch=8, motion=True)
    config.teacher.update(name="swin_micro", weights="", steps=500, motion=True)
    config.train.update(optimizer="adamw", learning_rate=1e-3)


def shrink_to_trial(config: ConfigDict) -> None:
    """For `--trial`: every stage on a few clips; across views, with small untrained models."""
    config.data.limit = 64
    if config.task == "zeroshot":
        config.zeroshot.update(frames=1, splits=2)
        config.train.update(steps=2, batch_size=8)
        return
    use_small_models(config)
    config.teacher.steps = 20
    config.train.update(steps=40, checkpoint_every=20, validate_every=20, log_every=10)
    config.test.clips = min(config.test.clips, 2)
