"""Reads the public fundus data sets, as they are laid out under one data folder."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..retina import files, photo
from ..retina.photo import Array, Eye


@dataclass(frozen=True)
class Photograph:
    """One image of a data set."""

    folder: Path
    row: dict[str, str]  # its lines of index.csv and labels.csv

    @property
    def patient(self) -> dict[str, float]:
        """The age and sex of its owner, if the data set gives them."""
        if "age" not in self.row:
            return {}
        return {"age": float(self.row["age"]), "male": self.row["sex"] == "M"}

    def read(self) -> bytes:
        return (self.folder / self.row["image"]).read_bytes()

    def eye(self) -> Eye:
        return photo.crop(files.decode(self.read()))

    def _mask(self, kind: str) -> Array | None:
        path = self.folder / kind / f"{self.row['stem']}.png"
        if not path.exists():
            return None
        return np.asarray(Image.open(path).convert("RGB")) > 127

    def labels(self) -> dict[str, tuple[Array, Array]]:
        """Return, for each layer that its data set labels, the mask and where that mask is known."""
        layers = {}
        for kind in ("vessels", "disc"):
            mask = self._mask(kind)
            if mask is not None:
                layers[kind] = (mask[..., 0], np.ones(mask.shape[:2], bool))
        colours = self._mask("av")
        if colours is not None:
            artery, crossing, vein = colours.transpose(2, 0, 1)
            known = ~(artery & vein)  # white: the labellers could not tell
            layers["arteries"] = ((artery | crossing) & known, known)
            layers["veins"] = ((vein | crossing) & known, known)
        return layers


def read_table(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file, keyed by column name."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def photographs(data: Path, name: str, split: str) -> list[Photograph]:
    """Return the photographs in one split of the named data set."""
    folder = data / "fundus" / name
    labelled = folder / "labels.csv"
    labels = {row["stem"]: row for row in read_table(labelled)} if labelled.exists() else {}
    rows = read_table(folder / "index.csv")
    return [Photograph(folder, row | labels.get(row["stem"], {})) for row in rows if row["split"] == split]
