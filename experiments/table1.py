"""Table 1: the size of each data set, and what each step of the protocol removed."""

from collections.abc import Sequence

from experiments import paper, subjects
from r3_keras.evaluation import reports


def _row(name: str, users: int, items: int, ratings: int) -> list[str]:
    return [name, f"{users:,}", f"{items:,}", f"{ratings:,}", f"{ratings / users / items:.3%}"]


def make(chosen: Sequence[subjects.Subject]) -> reports.Table:
    """Our counts, with the paper's beside its own categories."""
    rows, notes = [], []
    for subject in chosen:
        account = subject.account
        rows.append(_row(subject.name, account.users, account.items, account.ratings))
        if subject.category:
            theirs = _row(f"{subject.name} (the paper's)", *paper.TABLE_1[subject.category])
            rows.append([*theirs[:-1], paper.SPARSITY[subject.category]])
        steps = "; ".join(f"{step}: {count:,}" for step, count in account.removed.items())
        notes.append(
            f"{subject.name}: {account.rows_read:,} rows read. Removed: {steps or 'none'}."
        )
        if account.twin_share is not None:
            notes.append(
                f"{subject.name}: repeats were kept, so {account.twin_share:.1%} of the test rows "
                "have a twin in training, and test errors will look too low."
            )
    return reports.Table(
        "Table 1: the data", ["Data", "Users", "Items", "Ratings", "Sparsity"], rows, notes
    )
