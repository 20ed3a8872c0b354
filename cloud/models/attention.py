"""Attention over padded batches. Needs torch."""

from torch import Tensor, nn

EXCLUDED = -1e4  # a logit that softmax turns into nothing, and that half precision can hold


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def attend(self, asking: Tensor, asked: Tensor, real: Tensor | None = None) -> Tensor:
        """Return the heads' results side by side, before the output layer."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for part in (self.query(asking), self.key(asked), self.value(asked))
        )
        logits = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
        weights = (logits if real is None else logits + ((1 - real) * EXCLUDED)[..., None, None, :]).softmax(-1)
        attended: Tensor = (weights @ value).transpose(-2, -3).flatten(-2)
        return attended

    def forward(self, asking: Tensor, asked: Tensor, real: Tensor | None = None) -> Tensor:
        result: Tensor = self.out(self.attend(asking, asked, real))
        return result


class TransformerLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        normalised = self.norm(tokens)
        tokens = tokens.add(self.attention(normalised, normalised, real))
        return tokens.add(self.feed(tokens))
