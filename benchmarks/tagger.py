"""The tagger against weaver's Particle Transformer, on the GPU if there is one and otherwise on the CPU.

Both have the same layer sizes, jets, batch size, precision, optimizer and schedule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measurement import time_call
from result_tables import average_results, define_column
from torch import Tensor, nn
from weaver.nn.model.ParticleTransformer import ParticleTransformer as WeaverNetwork

from unsculpt import weighted_auc
from unsculpt.core.jets import CLASSES, Jets, Selection
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.tagger.features import (
    JET_FEATURE_COUNT,
    NODE_FEATURE_COUNT,
    compute_features,
    convert_to_tensors,
)
from unsculpt.tagger.options import TaggerOptions
from unsculpt.tagger.training import TrainingSample, score_jets, train_tagger
from unsculpt.utils.torch_setup import resolve_device

JETS_PER_CLASS = 7000
# The simulated jets are cached here; a machine that has this file does not need Pythia.
SAMPLE_PATH = Path("results/speed/tagger_jets.npz")
WARMUP_BATCH_COUNT = 8
PAPER_OPTIONS = {
    "constituents": 100,
    "width": 128,
    "heads": 16,
    "hidden": 256,
    "pair_hidden": 256,
    "self_attention_layers": 3,
    "class_attention_layers": 2,
    "dropout": 0.1,
    "learning_rate": 1e-3,
}


@dataclass(frozen=True)
class Case:
    """A network size, and the numbers of jets and seeds with which it is measured."""

    name: str
    options: TaggerOptions
    training_jet_count: int
    test_jet_count: int
    seed_count: int


CASES_BY_DEVICE_TYPE = {
    "cpu": [
        Case("laptop", TaggerOptions(epochs=5), 15_000, 6000, seed_count=3),
        Case("paper", TaggerOptions(**PAPER_OPTIONS, epochs=1, batch_size=64), 2048, 1500, seed_count=2),
    ],
    "cuda": [
        Case("laptop", TaggerOptions(epochs=8), 15_000, 6000, seed_count=3),
        Case("paper", TaggerOptions(**PAPER_OPTIONS, epochs=8), 15_000, 6000, seed_count=2),
    ],
}


@dataclass(frozen=True)
class TaggerResult:
    """The measurements of one tagger in one case. A ratio is its speedup over weaver."""

    case: str = define_column("size")
    tagger: str = define_column("tagger")
    device: str = define_column("device")
    parameter_count: int = define_column("parameters", format_spec=",")
    top_auc: float = define_column("AUC top")
    vb_auc: float = define_column("AUC vb")
    training_throughput: float = define_column("trained [jets/s]")
    scoring_throughput: float = define_column("scored [jets/s]")
    seed_count: int = define_column("seeds", 1)
    training_ratio: float | None = define_column("trained ratio", None)
    scoring_ratio: float | None = define_column("scored ratio", None)


@dataclass(frozen=True)
class TrainedTagger:
    """A network, and a function that returns its class probabilities, (N, 3)."""

    network: nn.Module
    score_jets: Callable[[Jets], np.ndarray]


def load_sample() -> tuple[Jets, np.ndarray]:
    """Return shuffled jets and their labels; simulate them unless `SAMPLE_PATH` exists."""
    if not SAMPLE_PATH.exists():
        from unsculpt.simulate.shard import simulate_shard

        shards = [
            simulate_shard(name, JETS_PER_CLASS, 0, 600, Selection(), PhysicsOptions()) for name in CLASSES
        ]
        SAMPLE_PATH.parent.mkdir(parents=True, exist_ok=True)
        np.savez(SAMPLE_PATH, constituents=np.concatenate([shard.constituents for shard in shards]))
    with np.load(SAMPLE_PATH) as arrays:
        jets = Jets.from_constituents(arrays["constituents"])
    order = np.random.default_rng(0).permutation(len(CLASSES) * JETS_PER_CLASS)
    return jets[order], order // JETS_PER_CLASS


def train_unsculpt(
    jets: Jets, labels: np.ndarray, options: TaggerOptions, seed: int, device: torch.device
) -> TrainedTagger:
    """Train unsculpt's network as the workflow does."""
    sample = TrainingSample(labels, jets.mass, lambda blocks: jets[np.r_[tuple(blocks)]])
    network = train_tagger(sample, options, seed, device)
    return TrainedTagger(network, partial(score_jets, network))


def _build_weaver_inputs(jets: Jets, length: int, device: torch.device) -> list[Tensor]:
    """Return the node and jet features, (N, 9, L), the four-momenta, (N, 4, L), and the mask, (N, 1, L)."""
    constituents, kinematics = convert_to_tensors(jets, length, device)
    # Each constituent is passed as a jet of length 1, so that weaver's time excludes our pair features.
    features = compute_features(constituents.reshape(-1, 1, 3), kinematics.repeat_interleave(length, 0))
    nodes = torch.cat([features.nodes[:, 0], features.jet], 1).view(len(jets), length, -1)
    pt, eta, phi = constituents.double().unbind(-1)
    momenta = torch.stack([pt * phi.cos(), pt * phi.sin(), pt * eta.sinh(), pt * eta.cosh()], 1)
    return [nodes.transpose(1, 2).contiguous(), momenta.float(), pt[:, None] > 0]


def _build_weaver_network(options: TaggerOptions) -> WeaverNetwork:
    block_parameters = {
        "ffn_ratio": options.hidden // options.width,
        "attn_dropout": 0,
        "dropout": 0,
        "activation_dropout": options.dropout,
    }
    return WeaverNetwork(
        NODE_FEATURE_COUNT + JET_FEATURE_COUNT,
        len(CLASSES),
        embed_dims=(options.hidden, options.width),
        pair_embed_dims=(options.pair_hidden,),
        num_heads=options.heads,
        num_layers=options.self_attention_layers,
        num_cls_layers=options.class_attention_layers,
        block_params=block_parameters,
        cls_block_params=block_parameters,
        fc_params=[(options.hidden, options.dropout)],
    )


def train_weaver(
    jets: Jets, labels: np.ndarray, options: TaggerOptions, seed: int, device: torch.device
) -> TrainedTagger:
    """Train weaver's network, with all inputs precomputed on `device`."""
    torch.manual_seed(seed)
    network = _build_weaver_network(options).to(device)
    use_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def compute_logits(inputs: list[Tensor], indices: Tensor | slice) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            return network(*(tensor[indices] for tensor in inputs)).float()

    @torch.inference_mode()
    def score_test_jets(test_jets: Jets) -> np.ndarray:
        inputs = _build_weaver_inputs(test_jets, options.constituents, device)
        starts = range(0, len(test_jets), options.batch_size)
        logits = [compute_logits(inputs, slice(start, start + options.batch_size)) for start in starts]
        return torch.cat(logits).softmax(1).cpu().numpy()

    training_inputs = _build_weaver_inputs(jets, options.constituents, device)
    targets = torch.tensor(labels, device=device)
    batch_count = math.ceil(len(jets) / options.batch_size)
    step_count = options.epochs * batch_count
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=options.weight_decay, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, options.learning_rate, step_count)
    for _ in range(options.epochs):
        for indices in torch.randperm(len(jets), device=device).tensor_split(batch_count):
            optimizer.zero_grad()
            nn.functional.cross_entropy(compute_logits(training_inputs, indices), targets[indices]).backward()
            optimizer.step()
            scheduler.step()
    if device.type == "cuda":
        # Kernels run asynchronously; `train_tagger` waits for them when it reads the loss.
        torch.cuda.synchronize()
    return TrainedTagger(network.eval(), score_test_jets)


TRAINING_FUNCTIONS = {"unsculpt": train_unsculpt, "weaver": train_weaver}


def _compute_auc(labels: np.ndarray, scores: np.ndarray, signal_class: str) -> float:
    """Return the AUC of `signal_class` against QCD."""
    signal_label = CLASSES.index(signal_class)
    mask = np.isin(labels, (0, signal_label))
    return weighted_auc(labels[mask] > 0, scores[mask, signal_label]).value


def _measure_tagger(
    name: str, case: Case, jets: Jets, labels: np.ndarray, seed: int, device: torch.device
) -> TaggerResult:
    training_rows = slice(case.training_jet_count)
    test_rows = slice(-case.test_jet_count, None)
    tagger, training_seconds = time_call(
        TRAINING_FUNCTIONS[name], jets[training_rows], labels[training_rows], case.options, seed, device
    )
    scores, scoring_seconds = time_call(tagger.score_jets, jets[test_rows])
    return TaggerResult(
        case=case.name,
        tagger=name,
        device=device.type,
        parameter_count=sum(parameter.numel() for parameter in tagger.network.parameters()),
        top_auc=_compute_auc(labels[test_rows], scores, "top"),
        vb_auc=_compute_auc(labels[test_rows], scores, "vb"),
        training_throughput=case.training_jet_count * case.options.epochs / training_seconds,
        scoring_throughput=case.test_jet_count / scoring_seconds,
    )


def compare_taggers(case: Case, jets: Jets, labels: np.ndarray, device: torch.device) -> list[TaggerResult]:
    """Measure both taggers in turn for each seed of `case`, and average over the seeds."""
    if device.type == "cuda":
        # A short run keeps the loading of the GPU's libraries and kernels out of the timings.
        warmup_case = replace(
            case,
            options=case.options.model_copy(update={"epochs": 1}),
            training_jet_count=WARMUP_BATCH_COUNT * case.options.batch_size,
        )
        for name in TRAINING_FUNCTIONS:
            _measure_tagger(name, warmup_case, jets, labels, 0, device)
    results_by_tagger: dict[str, list[TaggerResult]] = {name: [] for name in TRAINING_FUNCTIONS}
    for seed in range(case.seed_count):
        for name, results in results_by_tagger.items():
            results.append(_measure_tagger(name, case, jets, labels, seed, device))
    means = {name: average_results(results) for name, results in results_by_tagger.items()}
    return [
        replace(
            result,
            training_ratio=result.training_throughput / means["weaver"].training_throughput,
            scoring_ratio=result.scoring_throughput / means["weaver"].scoring_throughput,
        )
        for result in means.values()
    ]


def benchmark_tagger() -> list[TaggerResult]:
    """Compare the taggers at the laptop's size and at the paper's."""
    device = resolve_device("auto")
    jets, labels = load_sample()
    cases = CASES_BY_DEVICE_TYPE[device.type]
    return [result for case in cases for result in compare_taggers(case, jets, labels, device)]
