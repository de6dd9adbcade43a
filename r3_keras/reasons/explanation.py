"""Why a model predicts what it does: the parts of a score, and the words behind an item."""

import dataclasses
import html
import re

import numpy as np
import pyarrow as pa

from r3_keras import errors
from r3_keras.data import datasets, ids, splits
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays
from r3_keras.output import reports
from r3_keras.serving import model as model_module
from r3_keras.text import review_vectors
from r3_keras.text import tokens as tokens_module

_WORD = re.compile(r"[\w'’]+|.", re.DOTALL)
_MAX_REVIEWS = 2000
_STYLE = """body{font:16px/1.55 system-ui,sans-serif;max-width:46em;margin:2em auto;padding:0 1em}
td{padding:.1em 1.5em .1em 0}blockquote{margin:1.2em 0;padding-left:1em;border-left:3px solid #ccc;
white-space:pre-wrap;overflow-wrap:anywhere}mark{color:inherit;border-radius:3px}"""


@dataclasses.dataclass(frozen=True)
class Review:
    """A review cut into pieces that join up to its text, each with its weight."""

    rating: float
    pieces: list[tuple[str, float]]


@dataclasses.dataclass(frozen=True)
class Explanation:
    """One prediction, taken apart.

    Attributes:
        item: The item's ID.
        user: The user's ID, or None for an average user.
        parts: Terms that add up to `prediction`: "mean", "user", "item", "interaction", and
            "scale", the change made by the link and by clipping.
        prediction: The predicted rating.
        kind: "prior" (weights are moves of this score), "attention" (shares of a review's
            attention) or "none".
        words: The words or phrases that weigh most, with their weights.
        reviews: The reviews in which they weigh most.
    """

    item: str
    user: str | None
    parts: dict[str, float]
    prediction: float
    kind: str = "none"
    words: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    reviews: list[Review] = dataclasses.field(default_factory=list)

    def _summary(self) -> tuple[str, list[tuple[str, str]], list[tuple[str, str]]]:
        title = f"{self.item}, for {'an average user' if self.user is None else self.user}"
        terms = [
            (name, f"{v:.3f}" if name == "mean" else f"{v:+.3f}") for name, v in self.parts.items()
        ]
        if self.kind == "prior":
            groups = [
                (
                    f"Words that {verb} this item's score",
                    [(w, v) for w, v in self.words if sign * v > 0],
                )
                for verb, sign in (("raise", 1), ("lower", -1))
            ]
        else:
            groups = [("Phrases that the review head attends to", self.words)]
        lists = [(name, ", ".join(word for word, _ in words)) for name, words in groups if words]
        if self.kind == "none":
            lists = [("Words", "This model has no text model of its items.")]
        return title, [*terms, ("prediction", f"{self.prediction:.3f}")], lists

    def text(self) -> str:
        """For a terminal, with the weightiest words in brackets."""
        title, terms, lists = self._summary()
        lines = [title, "", *(f"  {name:<12}{value:>8}" for name, value in terms)]
        for name, words in lists:
            lines += ["", f"{name}:", f"  {words}"]
        for review in self.reviews[:3]:
            bar = 0.5 * max(abs(weight) for _, weight in review.pieces)
            marked = (
                f"[{'' if self.kind != 'prior' else '+' if weight > 0 else '-'}{piece}]"
                if abs(weight) > bar
                else piece
                for piece, weight in review.pieces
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
            legend = "Blue raises the score; orange lowers it." if self.kind == "prior" else ""
            body.append(f"<h2>Reviews</h2><p>Darker words weigh more. {legend}</p>")
        for review in self.reviews:
            peak = max(abs(weight) for _, weight in review.pieces) or 1.0
            shaded = (
                f'<mark style="background:rgba({"67,147,235" if weight > 0 else "245,140,40"},'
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


def explain(
    model: model_module.Model,
    item: str,
    reviews: datasets.Reviews | None,
    user: str | None,
    top: int,
) -> Explanation:
    """Splits the prediction, and weighs the words of the item's reviews."""
    errors.at_least(1, top=top)
    tables = model.folded("explain")
    item_row = int(tables.items.rows([item])[0])
    user_row = ids.UNKNOWN if user is None else int(tables.users.rows([user])[0])
    for side, name, row in (("item", item, item_row), ("user", user, user_row)):
        if name is not None and row == ids.UNKNOWN:
            raise errors.InputError(
                f"The model does not know the {side} {errors.quote(name)}; check the ID."
            )
    u, v = tables.vectors[0][user_row], tables.vectors[1][item_row]
    parts = {
        "mean": tables.mean,
        "user": float(u[0]),
        "item": float(v[1]),
        "interaction": float(u[2:] @ v[2:]),
    }
    prediction = float(tables.predict_rows(np.array([user_row]), np.array([item_row]))[0])
    parts["scale"] = prediction - sum(parts.values())
    result = Explanation(
        ids.canonical(item), None if user is None else ids.canonical(user), parts, prediction
    )
    stored = model.part("text", "explain") if model.facts.uses_text and reviews is not None else {}
    if reviews is None or not {"prior.item.words", "attention.items"} & stored.keys():
        return result
    own = reviews.take(
        (reviews.item_rows == reviews.items.rows([item])[0]) & (reviews.text_hashes != 0)
    )
    if not len(own) or own.texts is None:
        raise errors.InputError(
            f"No review with text is of the item {errors.quote(item)}; check the file."
        )
    own = splits.for_training(own).take(np.arange(min(len(np.unique(own.user_rows)), _MAX_REVIEWS)))
    assert own.texts is not None
    kind = "prior" if "prior.idf" in stored else "attention"
    stored = arrays.under(kind, dict(stored))
    tokens = tokens_module.tokenize(own.texts, stored["vocabulary"].item().decode().split("\n"))
    if kind == "prior":
        direction = stored["direction"] + np.append(0, u[2:])
        weights, words = _prior_weights(stored, tokens, direction, top)
    else:
        weights, words = _attention_weights(stored, tokens, item_row, top)
    best = np.argsort([-np.abs(w).max(initial=0) for w in weights], kind="stable")[:top]
    texts = own.texts.take(best).strings()
    shown = [
        Review(float(own.ratings[at]), _align(text, weights[at]))
        for at, text in zip(best, texts, strict=True)
    ]
    return dataclasses.replace(
        result, kind=kind, words=words, reviews=[r for r in shown if r.pieces]
    )


def _prior_weights(
    stored: Arrays, tokens: tokens_module.Tokens, direction: Array, top: int
) -> tuple[list[Array], list[tuple[str, float]]]:
    """How far each word moves the item's prior score, against an average review's use of it."""
    pull = stored["item.words"] @ direction
    used = review_vectors.tfidf(tokens, slice(None), stored["idf"])
    damped = len(tokens.lengths) + stored["damping"]
    # Words such as "with" pull every item alike, so only use well beyond the usual counts.
    usual = len(tokens.lengths) * stored["usual"]
    excess = np.maximum(used.sum(axis=0) - 1.2 * usual - 0.5 * np.sqrt(usual), 0)
    moves = pull * excess / damped
    order = np.argsort(-moves)
    chosen = [
        *order[:top][moves[order[:top]] > 0],
        *order[::-1][:top][moves[order[::-1][:top]] < 0],
    ]
    each = np.append(moves / np.maximum(np.bincount(used.indices, minlength=len(moves)), 1), 0)
    ids_, lengths = tokens.gather(slice(None))
    weights = np.split(each.take(ids_, mode="clip"), np.cumsum(lengths)[:-1])
    return weights, [(tokens.vocabulary[word], float(moves[word])) for word in chosen]


def _attention_weights(
    stored: Arrays, tokens: tokens_module.Tokens, item_row: int, top: int
) -> tuple[list[Array], list[tuple[str, float]]]:
    """Each word's attention, spread over its window; and the windows that get most."""
    from r3_keras.paper import review_head

    if item_row >= len(stored["items"]):
        raise errors.InputError("The review head never saw this item; train again to explain it.")
    attention = review_head.read_attention(stored, item_row, tokens)
    phrases: dict[str, float] = {}
    for row, shares in enumerate(attention):
        if len(shares):
            peak = int(shares.argmax())
            window = tokens.gather(slice(row, row + 1))[0][max(peak - 1, 0) : peak + 2]
            phrase = " ".join(
                tokens.vocabulary[w] if w > tokens_module.UNKNOWN else "…" for w in window
            )
            phrases[phrase] = phrases.get(phrase, 0.0) + float(shares[peak])
    spread = [
        np.convolve(shares, np.ones(3) / 3)[1:-1] if len(shares) else shares for shares in attention
    ]
    return spread, sorted(phrases.items(), key=lambda pair: -pair[1])[:top]


def _align(text: str, weights: Array) -> list[tuple[str, float]]:
    """Cuts a review, as a reader would see it, into pieces that carry their tokens' weights."""
    pieces = _WORD.findall(html.unescape(re.sub(tokens_module.TAG, " ", text)))
    if not pieces:
        return []
    counts = tokens_module.split(pa.array(pieces))[2]
    padded = np.pad(weights, (0, max(int(counts.sum()) - len(weights), 0)))[: counts.sum()]
    totals = np.bincount(np.repeat(np.arange(len(pieces)), counts), padded, len(pieces))
    return list(zip(pieces, totals.tolist(), strict=True))
