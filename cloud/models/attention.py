"""Attention layers for padded batches. This module needs torch."""

from torch import Tensor, nn

MASKED_LOGIT = -1e4  # softmax turns this into zero, and half precision can hold it


class Attention(nn.Module):
    """Multi-head attention. `valid` is 1 for each token of the context that is not padding."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def attend(self, queries: Tensor, context: Tensor, valid: Tensor | None = None) -> Tensor:
        """Return the heads' results side by side, before the output layer."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for part in (self.query(queries), self.key(context), self.value(context))
        )
        logits = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
        if valid is not None:
            logits = logits + ((1 - valid) * MASKED_LOGIT)[..., None, None, :]
        weights = logits.softmax(-1)
        attended: Tensor = (weights @ value).transpose(-2, -3).flatten(-2)
        return attended

    def forward(self, queries: Tensor, context: Tensor, valid: Tensor | None = None) -> Tensor:
        result: Tensor = self.out(self.attend(queries, context, valid))
        return result


class TransformerLayer(nn.Module):
    """A pre-norm transformer encoder layer."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor, valid: Tensor | None = None) -> Tensor:
        normalised = self.norm(tokens)
        tokens = tokens.add(self.attention(normalised, normalised, valid))
        return tokens.add(self.feed(tokens))
