"""Results as Markdown, a row at a time."""

from scipy.stats import gmean


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ratios(label: str, values: list[float]) -> None:
    print(
        f"- {label}: {gmean(values):.3f} (from {min(values):.3f} to {max(values):.3f})", flush=True
    )
