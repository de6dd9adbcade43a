"""Why an item is on a list, and why its stars are what they are."""

import dataclasses
import html

import numpy as np

from r3_keras import errors
from r3_keras.data import catalogue, factors, ids, keywords
from r3_keras.lists import because, recommending
from r3_keras.model import model as model_module

# The least fall in score for which an item is named, and the most items that are.
_LEAST_SHARE, _MOST_NAMED = 0.15, 2
_STYLE = """body{font:16px/1.55 system-ui,sans-serif;max-width:46em;margin:2em auto;padding:0 1em}
td{padding:.1em 1.5em .1em 0}blockquote{margin:1.2em 0;padding-left:1em;border-left:3px solid #ccc;
white-space:pre-wrap;overflow-wrap:anywhere}mark{color:inherit;border-radius:3px}"""


@dataclasses.dataclass(frozen=True)
class Review:
    """A review cut into pieces that join up to its text, each with its weight."""

    rating: float
    pieces: list[tuple[str, float]]


@dataclasses.dataclass(frozen=True)
class Reason:
    """A recent item that lifts the one explained.

    Attributes:
        item: Its ID.
        title: Its title in the catalogue, or else its ID.
        share: How far the explained item's score falls without it.
        liked: False if the user rated it low.
        shared: The categories, and the telling words of their reviews, that the two share.
    """

    item: str
    title: str
    share: float
    liked: bool
    shared: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Explanation:
    """One item for one user, taken apart.

    Attributes:
        item: The item's ID.
        title: Its title in the catalogue, or else its ID.
        user: The user's ID, or None for an average user.
        parts: Terms that add up to `prediction`: "mean", "user", "item", "interaction", and
            "scale", the change made by the link and by clipping. Empty with no stars.
        prediction: The predicted rating, if the model has stars.
        because: The recent items that lift it most on the user's list.
        reason: Those in a sentence; None with no ranking part.
        kind: What `words` holds: "keywords", which set the item's reviews apart; "attention",
            the phrases that the paper's review head attends to; or "none".
        words: With their weights.
        reviews: The reviews in which they weigh most.
    """

    item: str
    title: str
    user: str | None
    parts: dict[str, float]
    prediction: float | None
    because: list[Reason]
    reason: str | None
    kind: str
    words: list[tuple[str, float]]
    reviews: list[Review] = dataclasses.field(default_factory=list)

    def _summary(self) -> tuple[str, list[tuple[str, str]], list[tuple[str, str]]]:
        title = f"{self.title}, for {'an average user' if self.user is None else self.user}"
        terms = [(n, f"{v:.3f}" if n == "mean" else f"{v:+.3f}") for n, v in self.parts.items()]
        terms += [("prediction", f"{self.prediction:.3f}")] if self.parts else []
        about = (
            "Phrases that the review head attends to"
            if self.kind == "attention"
            else "Words that set its reviews apart"
        )
        lists = [("On the list", self.reason or "")]
        lists += [(f"Shared with {r.title}", ", ".join(r.shared)) for r in self.because]
        lists += [(about, ", ".join(word for word, _ in self.words))]
        return title, terms, [(name, words) for name, words in lists if words]

    def text(self) -> str:
        """For a terminal, with the weightiest words in brackets."""
        from r3_keras.evaluation import reports

        title, terms, lists = self._summary()
        lines = [title, "", *(f"  {name:<12}{value:>8}" for name, value in terms)]
        for name, words in lists:
            lines += ["", f"{name}:", f"  {words}"]
        for review in self.reviews[:3]:
            bar = 0.5 * max(abs(weight) for _, weight in review.pieces)
            marked = (
                f"[{piece}]" if abs(weight) > bar else piece for piece, weight in review.pieces
            )
            lines += ["", f"Rated {review.rating:g}: {''.join(marked)}"]
        return "\n".join(map(reports.printable, lines)) + "\n"

    def html(self) -> str:
        """One self-contained page with the words shaded. It runs and loads nothing."""
        title, terms, lists = self._summary()
        body = [f"<h1>{html.escape(title)}</h1><table>"]
        body += [f"<tr><td>{name}</td><td>{value}</td></tr>" for name, value in terms] + [
            "</table>"
        ]
        body += [
            f"<h2>{html.escape(name)}</h2><p>{html.escape(words)}</p>" for name, words in lists
        ]
        if self.reviews:
            body.append("<h2>Reviews</h2><p>Darker words weigh more.</p>")
        for review in self.reviews:
            peak = max(abs(weight) for _, weight in review.pieces) or 1.0
            shaded = (
                '<mark style="background:rgba(67,147,235,'
                f'{0.75 * abs(weight) / peak:.2f})">{html.escape(piece)}</mark>'
                if abs(weight) > 0.15 * peak
                else html.escape(piece)
                for piece, weight in review.pieces
            )
            body.append(
                f"<blockquote><b>Rated {review.rating:g}.</b> {''.join(shaded)}</blockquote>"
            )
        return (
            '<!doctype html>\n<meta charset="utf-8">\n<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>\n"
            + "\n".join(body)
            + "\n"
        )


def _parts(model: model_module.Model, user_row: int, item_row: int) -> dict[str, float]:
    """The item's term is taken from the mean of all ratings, which `r3 info` prints."""
    tables = model.folded("explain")
    u, v = tables.vectors[0][user_row], tables.vectors[1][item_row]
    mean = model.facts.data.mean_rating if model.facts.data else None
    mean = tables.mean if mean is None else mean
    parts = {"mean": mean, "user": float(u[0]), "item": float(v[1]) + tables.mean - mean}
    parts["interaction"] = float(u[2:] @ v[2:])
    prediction = tables.predict_rows(np.array([user_row]), np.array([item_row]))[0]
    return parts | {"scale": float(prediction) - sum(parts.values())}


def _shared(
    model: model_module.Model, words: keywords.Keywords | None, pair: list[int], top: int
) -> list[str]:
    found = []
    for field in (field for field in model.catalogue.fields if field.kind == "category"):
        first, second = (cell.split(catalogue.SEPARATOR) for cell in field.strings(np.array(pair)))
        found += [value for value in first if value and value in second]
    if words:
        ours, theirs = map(words.of_item, pair)
        found += sorted(ours.keys() & theirs.keys(), key=lambda w: (-ours[w] * theirs[w], w))
    return found[:top]


def _reasons(
    model: model_module.Model,
    rows: tuple[int, int],
    request: recommending.Request,
    words: keywords.Keywords | None,
    top: int,
) -> list[Reason]:
    item_rows, pulls, shares = because.shares(model, *rows, request)
    named = [
        at for at in np.argsort(-shares) if shares[at] >= _LEAST_SHARE and item_rows[at] != rows[1]
    ]
    return [
        Reason(
            item=model.items.strings(item_rows[[at]])[0],
            title=model.catalogue.titles(item_rows[[at]])[0],
            share=float(shares[at]),
            liked=bool(pulls[at] == 1),
            shared=_shared(model, words, [rows[1], int(item_rows[at])], top),
        )
        for at in named[:_MOST_NAMED]
    ]


def _sentence(reasons: list[Reason]) -> str:
    if not reasons:
        return "No one recent item lifts it; it stands on its popularity and the whole history."
    verb = "liked" if all(reason.liked for reason in reasons) else "had"
    return f"Because you {verb} {' and '.join(reason.title for reason in reasons)}"


def explain(
    model: model_module.Model,
    item: str,
    user: str | None = None,
    *,
    top: int = 10,
    request: recommending.Request | None = None,
    words: keywords.Keywords | None = None,
) -> Explanation:
    """Explains an item from the model alone, with `words` in place of its own if they are given."""
    errors.at_least(1, top=top)
    user_row, item_row = int(model.users.rows([user])[0]), int(model.items.rows([item])[0])
    request = request or recommending.Request()
    for side, name, row in (("item", item, item_row), ("user", user, user_row)):
        if name is not None and row == ids.UNKNOWN and not (side == "user" and request.after):
            raise errors.InputError(
                f"The model does not know the {side} {errors.quote(name)}; check the ID."
            )
    has_lists, words = model.lists is not None and "history" in model.parts, words or model.keywords
    has_stars = isinstance(model.stars, factors.FactorModel) or model.lists is None
    parts = _parts(model, user_row, item_row) if has_stars else {}
    reasons = _reasons(model, (user_row, item_row), request, words, top) if has_lists else []
    own = list(words.of_item(item_row).items())[:top] if words else []
    return Explanation(
        item=ids.canonical(item),
        title=model.catalogue.titles(np.array([item_row]))[0],
        user=None if user is None else ids.canonical(user),
        parts=parts,
        prediction=sum(parts.values()) if parts else None,
        because=reasons,
        reason=_sentence(reasons) if has_lists and (user is not None or request.after) else None,
        kind="keywords" if words else "none",
        words=own,
    )
