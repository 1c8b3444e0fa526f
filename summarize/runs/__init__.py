"""The folders that commands write: runs, evaluations and seeds. No torch."""
