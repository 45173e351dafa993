"""The Particle Transformer (arXiv:2202.03772), as in appendix A of arXiv:2307.05187.

In shapes, N is the number of jets, and L their length: the number of constituents, including padding.
`serialization.format1` maps the attributes that hold weights to their stored names.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_, scaled_dot_product_attention

from unsculpt.core.jets import CLASSES
from unsculpt.tagger.features import (
    JET_FEATURE_COUNT,
    NODE_FEATURE_COUNT,
    PAIR_FEATURE_COUNT,
    Features,
    compute_features,
    get_pair_indices,
)
from unsculpt.tagger.options import TaggerOptions

# Part of the stored format: a model file does not contain it.
NEGATIVE_SLOPE = 0.1
# Maximum number of hidden activations of the pair network in one group of jets, by device type.
# A group fits in a CPU's cache, or saturates a GPU.
MAX_GROUP_ACTIVATIONS = {"cpu": 2**23, "cuda": 2**29}


class ConditionalMlp(nn.Module):
    """A network with one hidden layer, conditioned on the jet's pT and mass."""

    def __init__(self, input_width: int, hidden_width: int, output_width: int, dropout: float) -> None:
        super().__init__()
        self.input_layer = nn.Linear(input_width, hidden_width, bias=False)
        # Equivalent to concatenating the jet features to every token, but computed once per jet.
        self.context_layer = nn.Linear(JET_FEATURE_COUNT, hidden_width)
        self.output_layers = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden_width, output_width))

    def forward(self, tokens: Tensor, jet_features: Tensor) -> Tensor:
        """Map `tokens`, (N, T, input_width), to (N, T, output_width)."""
        hidden = self.input_layer(tokens).add_(self.context_layer(jet_features)[:, None])
        return self.output_layers(leaky_relu_(hidden, NEGATIVE_SLOPE))


class PairBias(nn.Module):
    """A network with one hidden layer, from the features of a pair to its attention bias in each head."""

    def __init__(self, hidden_width: int, head_count: int) -> None:
        super().__init__()
        self.input_layer = nn.Linear(PAIR_FEATURE_COUNT, hidden_width, bias=False)
        self.context_layer = nn.Linear(JET_FEATURE_COUNT, hidden_width)
        # An output bias would be the same for all pairs, and cancel in the softmax.
        self.output_layer = nn.Linear(hidden_width, head_count, bias=False)

    def forward(self, pair_features: Tensor, jet_features: Tensor, length: int) -> Tensor:
        """Map `pair_features`, (N, 5, pairs), to the attention bias, (N, heads, `length`, `length`)."""
        # The pairs stay on the last axis, which is faster for layers this narrow.
        input_weight = self.input_layer.weight.expand(len(pair_features), -1, -1)
        output_weight = self.output_layer.weight.expand(len(pair_features), -1, -1)
        hidden = self.context_layer(jet_features)[..., None].baddbmm(input_weight, pair_features)
        bias = output_weight.bmm(leaky_relu_(hidden, NEGATIVE_SLOPE))
        pair_indices = get_pair_indices(length, bias.device).pairs.expand(*bias.shape[:2], -1)
        return bias.gather(2, pair_indices).unflatten(2, (length, length))


class AttentionBlock(nn.Module):
    """Multi-head attention to the constituents with an additive bias, and a feed-forward network."""

    def __init__(self, options: TaggerOptions) -> None:
        super().__init__()
        width = options.width
        self.head_count = options.heads
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.key_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.output_projection = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.feed_forward = ConditionalMlp(width, options.hidden, width, options.dropout)

    def forward(self, tokens: Tensor, nodes: Tensor, bias: Tensor, jet_features: Tensor) -> Tensor:
        """Update `tokens`, (N, T, width), from `nodes`, (N, L, width).

        `bias` must broadcast to (N, heads, T, L).
        """
        query = self.query(tokens)
        key, value = self.key_value(nodes).chunk(2, dim=-1)
        attended = scaled_dot_product_attention(
            self._split_heads(query), self._split_heads(key), self._split_heads(value), attn_mask=bias
        )
        tokens = tokens + self.output_projection(attended.transpose(1, 2).flatten(2))
        return tokens + self.feed_forward(self.norm(tokens), jet_features)

    def _split_heads(self, tokens: Tensor) -> Tensor:
        """Reshape (N, T, width) to (N, heads, T, width / heads)."""
        return tokens.unflatten(-1, (self.head_count, -1)).transpose(1, 2)


class ParticleTransformer(nn.Module):
    """A network from the constituents and kinematics of a jet to one logit per class."""

    def __init__(self, options: TaggerOptions, class_count: int = len(CLASSES)) -> None:
        super().__init__()
        self.options = options
        width = options.width
        self.node_embedding = ConditionalMlp(NODE_FEATURE_COUNT, options.hidden, width, options.dropout)
        self.pair_embedding = PairBias(options.pair_hidden, options.heads)
        self.self_attention = nn.ModuleList(
            AttentionBlock(options) for _ in range(options.self_attention_layers)
        )
        self.class_attention = nn.ModuleList(
            AttentionBlock(options) for _ in range(options.class_attention_layers)
        )
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.norm = nn.LayerNorm(width)
        self.classifier = ConditionalMlp(width, options.hidden, class_count, options.dropout)

    def forward(self, constituents: Tensor, kinematics: Tensor) -> Tensor:
        """Map `constituents`, (N, L, 3), and `kinematics`, (N, 4), to logits, (N, classes).

        Jets are processed in groups of similar length, which avoids most of the padding. The groups are
        formed within a batch, because batches of similar length would be correlated with the class.
        """
        constituent_counts = (constituents[..., 0] > 0).sum(dim=1).clamp(min=1)
        sorted_counts, order = constituent_counts.sort(descending=True, stable=True)
        lengths = sorted_counts.tolist()
        max_activations = MAX_GROUP_ACTIVATIONS[constituents.device.type]
        logits = []
        start = 0
        while start < len(lengths):
            length = lengths[start]
            jet_count = max(max_activations // (length**2 * self.options.pair_hidden), 1)
            jet_indices = order[start : start + jet_count]
            logits.append(self._compute_logits(constituents[jet_indices, :length], kinematics[jet_indices]))
            start += jet_count
        return torch.cat(logits)[order.argsort()]

    def _compute_logits(self, constituents: Tensor, kinematics: Tensor) -> Tensor:
        """Compute the logits of one group, in mixed precision on a GPU that supports bfloat16."""
        features = compute_features(constituents, kinematics)
        use_bfloat16 = constituents.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        with torch.autocast(constituents.device.type, torch.bfloat16, enabled=use_bfloat16):
            class_token = self._encode_jets(features)
        # The classifier runs in float32, because bfloat16 logits would have ties.
        return self.classifier(self.norm(class_token.float()), features.jet)[:, 0]

    def _encode_jets(self, features: Features) -> Tensor:
        """Return the class token after the last attention block, (N, 1, width)."""
        jet_count, length = features.constituent_mask.shape
        padding_bias = torch.where(features.constituent_mask, 0.0, -torch.inf)[:, None, None]
        bias = self.pair_embedding(features.pairs, features.jet, length).add_(padding_bias)
        nodes = self.node_embedding(features.nodes, features.jet)
        for block in self.self_attention:
            nodes = block(nodes, nodes, bias, features.jet)
        class_token = self.class_token.expand(jet_count, -1, -1)
        for block in self.class_attention:
            class_token = block(class_token, nodes, padding_bias, features.jet)
        return class_token
