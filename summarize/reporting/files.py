"""The names of a report's files."""

PAGE = "report.html"
MARKDOWN = "report.md"
LATEX = "report.tex"
COMPARISON = "comparison.json"
CARD = "README.md"
SHEETS = ("scores.csv", "by-length.csv", "by-group.csv", "lengths.csv", "checks.csv")
FILES = (PAGE, MARKDOWN, LATEX, *SHEETS)
