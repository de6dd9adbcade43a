"""The names that exports give to each role's column."""

import itertools
import re
from collections.abc import Collection, Sequence

from r3_keras.data.names import plain

# For each role, groups of names. An earlier group wins; two names of one group are ambiguous.
# Where an export often has several columns that say the same, each is a group of its own.
_GROUPS = {
    "user": (
        "user userid reviewerid customerid uid memberid visitorid buyerid",
        "reviewer customer username",
        *("userpseudoid", "customeruserid", "householdid", "householdkey", "fullvisitorid"),
        *("clientid", "anonymousid"),
        "reviewername customername profilename nickname reviewauthor reviewauthorid reviewedby",
        *("customeremail", "email", "billingemail", "emailbilling", "billingemailaddress"),
        "authorid",  # These two may be a book's.
        "author authorname",
    ),
    "item": (
        "parentasin",  # Amazon 2023: `asin` is one size or colour of the item.
        "item itemid asin productid businessid movieid bookid iid gameid recipeid",
        *("sku", "isbn"),
        "product movie business book",
        *("stockcode", "lineitemsku", "productsku", "itemsku", "productcode", "itemcode"),
        *("articleid", "handle", "producthandle", "variantsku", "variantid", "lineitemname"),
    ),
    "rating": (
        # Beside one of these, a plain `rating` is the item's mean.
        "userrating reviewrating reviewerrating customerrating myrating userscore userstars",
        "rating overall stars starrating",
        "score reviewscore ratings reviewstars bookrating ratingvalue",
    ),
    "time": (
        "unixreviewtime",  # Amazon 2014 and 2018 also spell the day out, as `reviewTime`.
        "time timestamp datetime unixtime",
        "date reviewdate reviewtime createdat",
        *("eventtimestamp", "eventtime", "invoicedate", "orderdate", "purchasedate"),
        *("transactiontimestamp", "transactiondate", "datecreated", "createddate", "eventdate"),
    ),
    "text": ("text reviewtext reviewbody", "review body comment comments content reviewcontent"),
    "order": (
        *("orderid", "order", "invoiceno", "invoiceid", "invoice", "basketid", "basket"),
        *("transactionid", "ordernumber", "orderno", "receiptid", "incrementid", "ordername"),
    ),
    "session": ("sessionid", "session", "usersession", "visitid"),
    "quantity": ("quantity", "qty", "lineitemquantity", "qtyordered", "quantityrefund"),
    "kind": (
        *("eventtype", "event", "eventname", "kind", "actiontype", "action", "behaviortype"),
        *("interactiontype", "orderstatus", "financialstatus"),
    ),
}
ROLES = tuple(_GROUPS)
# Vague names, each of which has a role only beside a column whose name starts in one of these ways.
_BESIDE = {
    "order": (("name", "id"), ("lineitem",)),
    "kind": (("status",), (*_GROUPS["order"], "lineitem")),
}
# Names of people, which several may share, and of those who may have written the item.
_WEAK = re.compile("(reviewer|customer|profile|nick|author)name|(review)?author(id)?|reviewedby")
# What else may identify a catalogue's items.
_CODE = re.compile(r".*(id|code|isbn(1[03])?|ean|upc|gtin|sku|number|handle|slug|urlkey)")


def is_code(name: str) -> bool:
    """Whether a column of this name may hold IDs."""
    return bool(_CODE.fullmatch(plain(name)))


def is_weak(name: str) -> bool:
    """Whether a column of this name is too doubtful to stand in for a preferred one."""
    return bool(_WEAK.fullmatch(_last_part(name)))


def _last_part(name: str) -> str:
    return plain(re.split(r"[./](?!\$)", name[:200])[-1])


def ranked(
    role: str, names: Sequence[str], *, taken: Collection[str] = (), is_catalogue: bool = False
) -> list[list[int]]:
    """The positions of the columns that may have a role, in groups, the most preferred first."""
    whole = [plain(name) for name in names]
    groups = [*_GROUPS[role], *["id"] * is_catalogue]
    vague, beside = _BESIDE.get(role, ((), ()))
    if any(name.startswith(beside) for name in whole):
        groups += vague
    # A nested key, such as review/score or data.rating, also answers to its last part.
    spellings = [whole, [_last_part(name) for name in names]]
    found: list[list[int]] = []
    for spelled, group in itertools.product(spellings, groups):
        wanted = set(group.split()).difference(taken)
        if (own := [at for at, name in enumerate(spelled) if name in wanted]) and own not in found:
            found.append(own)
    return found
