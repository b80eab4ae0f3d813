"""Train a toy retrieval-augmented model on a map: python train.py demo/map"""

import sys
from itertools import chain, islice, repeat

import torch
from torch import nn
from torch.utils.data import DataLoader

from nearfield.core.retrieval import RetrievalDataset

WIDTH, STEPS = 32, 30


class Model(nn.Module):
    """Predicts from the current token, and from the neighbours of the chunk before."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, WIDTH)
        self.predict = nn.Linear(WIDTH, vocabulary)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        mask = batch["retrieved_emb_mask"].flatten(2)[..., None]
        retrieved = self.embed(batch["retrieved_ids"].flatten(2)) * mask
        summary = retrieved.sum(2) / mask.sum(2).clamp(min=1)
        # A chunk's own neighbours were found from tokens that are still to be predicted.
        earlier = nn.functional.pad(summary, (0, 0, 1, -1))
        tokens = self.embed(batch["tokens"]).unflatten(1, (earlier.shape[1], -1))
        return self.predict((tokens + earlier[:, :, None]).flatten(1, 2))


def main(folder: str) -> None:
    dataset = RetrievalDataset(folder, sequence_length=256, neighbors=2)
    loader = DataLoader(dataset, batch_size=2, shuffle=True, num_workers=1)
    model = Model(dataset.vocabulary_size)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), STEPS)):
        mask = batch["loss_mask"]
        loss = nn.functional.cross_entropy(model(batch)[mask], batch["labels"][mask])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
