"""Reports, made from the files that a run or an evaluation saved. No torch."""
