"""The public data sets that `prepare` knows, each from its authors' files at a pinned commit."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

HOST = "https://raw.githubusercontent.com"


class Published(NamedTuple):
    """A file, by its path in the repository. One that we split ourselves must have `rows` pairs."""

    path: str
    sha256: str
    rows: int | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


class Split(NamedTuple):
    file: Published
    rows: slice = slice(None)


class DataSet(NamedTuple):
    """Where a data set is, which fields it has, and the split that each prepared file gets.

    The summary becomes `faq` and the id `id`. The source and the `others` keep their names, in
    lower case, so that a --source-template fits both the published and the prepared files.
    """

    title: str
    repository: str
    commit: str
    credit: str
    id: str
    source: str
    summary: str
    others: tuple[str, ...]
    # Validation comes last, since `make` takes its file as the sign that all are there.
    splits: Mapping[str, Split]

    @property
    def files(self) -> list[Published]:
        return list(dict.fromkeys(split.file for split in self.splits.values()))

    def url(self, file: Published) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{file.path}"


def _official(folder: str, **files: tuple[str, str]) -> dict[str, Split]:
    """Return the splits of a data set with a file for each, given by its name and its sha256."""
    return {
        f"{split}.jsonl": Split(Published(f"{folder}/{name}", sha256))
        for split, (name, sha256) in files.items()
    }


_WORKBOOK = Published(
    "MeQSum_ACL2019_BenAbacha_Demner-Fushman.xlsx",
    "abedd939d5014306ca576522416bf69103e85dc8fcf1668a4099e8b84a39eeea",
    rows=1000,
)
DATA_SETS = {
    "meqsum": DataSet(
        title="MeQSum",
        repository="abachaa/MeQSum",
        commit="51e36cf65c12602333b6fdc3ae8ecf10430529f7",
        credit='Asma Ben Abacha and Dina Demner-Fushman, "On the Summarization of Consumer Health '
        'Questions", ACL 2019. CC BY 4.0.',
        id="File",
        source="CHQ",
        summary="Summary",
        others=(),
        # It has no official split. These are the sizes that papers use, in the workbook's order.
        splits={
            "test.json": Split(_WORKBOOK, slice(0, 500)),
            "contrast.noperturb": Split(_WORKBOOK, slice(500, 900)),
            "val.json": Split(_WORKBOOK, slice(900, 1000)),
        },
    ),
    "mts-dialog": DataSet(
        title="MTS-Dialog",
        repository="abachaa/MTS-Dialog",
        commit="3ff0801933608d6f570468c13125125fb5cabdea",
        credit='Ben Abacha, Yim, Fan and Lin, "An Empirical Study of Clinical Note Generation from '
        'Doctor-Patient Encounters", EACL 2023. CC BY 4.0.',
        id="ID",
        source="dialogue",
        summary="section_text",
        others=("section_header",),
        splits=_official(
            "Main-Dataset",
            train=(
                "MTS-Dialog-TrainingSet.csv",
                "65a28681dd59fc159681ea026e44610f2af7bc64a0e7f892d763eb03d9f503dc",
            ),
            test=(
                "MTS-Dialog-TestSet-1-MEDIQA-Chat-2023.csv",
                "b4d38dd2c99b2e9860099abcf653f1e0f3e9b69f9fcc45be2a2699b37a4d2f37",
            ),
            val=(
                "MTS-Dialog-ValidationSet.csv",
                "227206520c4534381c0d7fba6d3f09319a9af5a6d9603a93c0341af1198e3958",
            ),
        ),
    ),
    "aci-bench": DataSet(
        title="ACI-Bench",
        repository="wyim/aci-bench",
        commit="b909b2bb9cf1d19de08df15cddde7bd0179665e4",
        credit='Yim, Fu, Ben Abacha, Snider, Lin and Yetisgen, "ACI-BENCH: a Novel Ambient '
        'Clinical Intelligence Dataset for Benchmarking Automatic Visit Note Generation", '
        "Scientific Data, 2023. CC BY 4.0.",
        id="encounter_id",
        source="dialogue",
        summary="note",
        others=("dataset",),
        splits=_official(
            "data/challenge_data",
            train=("train.csv", "6c778d4ac5e6cc6f1964786f9286e8d765c210f22ed6b57f83aff8497409cea4"),
            test=(
                "clinicalnlp_taskB_test1.csv",
                "5cc4008e68545f84913744a8e493a58bdf17ba7e1b7a0be46d6943d6bfca9471",
            ),
            val=("valid.csv", "6629e89e3fb409d2b3eceab60dc7b32fe1d3fb8d4e07795039284965522aa4d0"),
        ),
    ),
    "scitldr": DataSet(
        title="SciTLDR-A",
        repository="allenai/scitldr",
        commit="5ccad9c00a60ad75c9e04abf7f27d0f53f983b20",
        credit='Cachola, Lo, Cohan and Weld, "TLDR: Extreme Summarization of Scientific '
        'Documents", 2020. Apache-2.0.',
        id="paper_id",
        source="source",
        summary="target",
        others=("title",),
        splits=_official(
            "SciTLDR-Data/SciTLDR-A",
            train=(
                "train.jsonl",
                "b222771d387be585cfdf5ae957b36757138415a352e0a3e3b23f73f87c3b1119",
            ),
            test=("test.jsonl", "fb42dd6cd4f4a1928ae8a01a189456fbfe994a07e938bd49f68653933f6503c9"),
            val=("dev.jsonl", "3191fa98ccc09521332b7a1cd63b1930be4e8df125a235ccd31e40329709525e"),
        ),
    ),
}
