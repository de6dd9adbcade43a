"""Why an item is on a list, and why its predicted rating is what it is."""

import dataclasses
import html

import numpy as np

from r3_keras import errors
from r3_keras.data import catalogue, ids
from r3_keras.data.keywords import Keywords
from r3_keras.data.requests import Requests
from r3_keras.lists import reasons as list_reasons
from r3_keras.model import sentences
from r3_keras.model.model import Model
from r3_keras.model.options import ListOptions
from r3_keras.ratings import answers

_STYLE = """body{font:16px/1.55 system-ui,sans-serif;max-width:46em;margin:2em auto;padding:0 1em}
td{padding:.1em 1.5em .1em 0}blockquote{margin:1.2em 0;padding-left:1em;border-left:3px solid #ccc;
white-space:pre-wrap;overflow-wrap:anywhere}mark{color:inherit;border-radius:3px}"""


@dataclasses.dataclass(frozen=True)
class ShadedReview:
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
        liked: Whether the user gave it a good rating.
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
            "scale", the change made by the link and by clipping. Empty with no ratings.
        prediction: The predicted rating, if the model has ratings.
        because: The recent items that lift it most on the user's list.
        reason: Why it is on the list, in a sentence; None with no list model.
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
    reviews: list[ShadedReview] = dataclasses.field(default_factory=list)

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


def _terms(model: Model, user_row: int, item_row: int) -> dict[str, float]:
    """The item's term is taken from the mean of all ratings, which `r3 info` prints."""
    tables = model.folded("explain")
    mean = model.facts.data.mean_rating if model.facts.data else None
    return answers.terms(tables, user_row, item_row, tables.mean if mean is None else mean)


def _shared(model: Model, words: Keywords | None, pair: list[int], top: int) -> list[str]:
    found = []
    for field in (field for field in model.catalogue.fields if field.kind == "category"):
        first, second = (cell.split(catalogue.SEPARATOR) for cell in field.strings(np.array(pair)))
        found += [value for value in first if value and value in second]
    if words:
        ours, theirs = map(words.of_item, pair)
        found += sorted(ours.keys() & theirs.keys(), key=lambda w: (-ours[w] * theirs[w], w))
    return found[:top]


def _reason(
    model: Model, request: Requests, cause: list_reasons.Cause, shared: list[str]
) -> Reason:
    return Reason(
        item=model.items.strings(np.array([cause.item_row]))[0],
        title=model.catalogue.titles(np.array([cause.item_row]))[0],
        share=cause.fall,
        liked=sentences.verb(model, request, cause.item_row) == "liked",
        shared=shared,
    )


def explain(
    model: Model,
    item: str,
    user: str | None = None,
    *,
    after: ids.Ids | None = None,
    cart: ids.Ids | None = None,
    at: object = None,
    top: int = 10,
    words: Keywords | None = None,
) -> Explanation:
    """Explains an item from the model alone, with `words` in place of its own if they are given."""
    errors.at_least(1, top=top)
    user_rows, item_row = model.users.rows([user]), int(model.items.rows([item])[0])
    if item_row == ids.UNKNOWN:
        raise _unknown("item", item)
    if user is not None and user_rows[0] == ids.UNKNOWN and after is None and cart is None:
        raise _unknown("user", user)
    words, reasons, sentence = words or model.parts.keywords.get(), [], None
    if model.lists and model.history:
        options = ListOptions(
            at=at, after=None if after is None else [after], cart=None if cart is None else [cart]
        )
        request = options.requests(model, user_rows)
        causes = list_reasons.causes(model.recommender, request, item_row)
        reasons = [
            _reason(model, request, cause, _shared(model, words, [item_row, cause.item_row], top))
            for cause in causes
        ]
        sentence = sentences.of(model, request, item_row, causes)
    # A model with neither tables nor lists is refused by `_terms`.
    terms = _terms(model, user_rows[0], item_row) if model.parts.ratings or not model.lists else {}
    return Explanation(
        item=ids.canonical(item),
        title=model.catalogue.titles(np.array([item_row]))[0],
        user=None if user is None else ids.canonical(user),
        parts=terms,
        prediction=sum(terms.values()) if terms else None,
        because=reasons,
        reason=sentence,
        kind="keywords" if words else "none",
        words=list(words.of_item(item_row).items())[:top] if words else [],
    )


def _unknown(side: str, name: str) -> errors.InputError:
    return errors.InputError(
        f"The model does not know the {side} {errors.quote(name)}; check the ID."
    )
