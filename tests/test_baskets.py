"""How orders, quantities and kinds of event are read, and which rows show wanting."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.data import baskets, kinds, splits
from r3_keras.lists import held_out
from tests import helpers


def read(text, **settings):
    table = pd.read_csv(io.StringIO(text.replace(" ", "\n")), dtype=str)
    return r3_keras.read(table, **settings)


def wanted(text, ordered=False, **settings):
    """Each basket's items as a sorted string, by user and then in order."""
    rows = read(text, **settings)
    log = splits.as_log(splits.as_sequence(rows) if ordered else rows)
    found = baskets.wanted(log, is_ordered=ordered)
    return (
        pd.Series(found.item_ids).groupby(found.baskets).agg(lambda s: "".join(sorted(s))).tolist()
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user,item,time u,a,1 u,b,1 u,c,2 v,a,2", ["ab", "c", "a"]),
        ("user,item,time,order u,a,1,x u,b,2,y u,c,3,x", ["ac", "b"]),
        ("user,item,time,order u,a,1,x u,a,1,x u,a,2,y", ["a", "a"]),
        ("user,item,order u,a,1 v,b,1", ["a", "b"]),
        ("user,item,time,InvoiceNo ,a,1,x ,b,1,x ,c,1,y", ["ab", "c"]),
        ("user,item,time,order Guest,a,1,x Guest,b,1,x", ["ab"]),
        ("visitorid,itemid,timestamp,transactionid u,a,1, u,a,2,7 u,b,3,7", ["a", "ab"]),
        ("session_id,item,time s,a,1 s,b,2 t,c,1", ["a", "b", "c"]),
    ],
)
def test_a_basket_is_one_order_or_one_users_moment(text, expected):
    assert wanted(text) == expected


def test_ordered_orders_follow_the_file():
    assert wanted("user,item,order u,a,9 u,b,9 u,c,1 u,d,5", ordered=True) == ["ab", "c", "d"]
    assert wanted("user,item,time u,b,1 u,a,1", ordered=True) == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("quantity u,a,1,2 u,b,2,1 u,a,3,-2", ["b"]),
        ("quantity u,a,1,2 u,b,2,1 u,a,3,-1", ["a", "b"]),
        ("quantity u,a,1,1 u,b,2,1 u,a,3,1 u,a,4,-1", ["a", "b"]),
        ("quantity u,a,1,-1 u,a,2,1 u,b,3,0", ["a"]),
        ("quantity u,a,1,1 v,a,2,-1", ["a"]),
        ("event u,a,1,purchase u,b,2,purchase u,a,3,Refund", ["b"]),
        ("event u,a,1,add_to_cart u,a,2,remove_from_cart u,b,3,view", ["b"]),
        ("event u,a,1,view u,a,2,dislike u,a,3,view u,b,4,view", ["b"]),
        ("event u,a,1,dislike u,a,2,purchase", ["a"]),
        ("order_status u,a,1,completed u,a,2,cancelled u,b,3,pending", ["a", "b"]),
    ],
)
def test_what_is_taken_back_is_not_wanted(text, expected):
    assert wanted(f"user,item,time,{text}") == expected


def test_kinds_are_shown_and_can_be_corrected(r3, tmp_path):
    text = "user,item,time,EVENT_TYPE u,a,1,click u,b,2,purchase u,c,3,meh u,d,4,addToCart"
    (tmp_path / "a.csv").write_text(text.replace(" ", "\n"))
    facts = json.loads(r3("inspect", tmp_path / "a.csv", "--json", "--kinds", "MEH=dislike")[1])
    uses = {"click": "view", "purchase": "purchase", "meh": "dislike", "addToCart": "cart"}
    assert facts["kinds"] == {name: {"use": use, "rows": 1} for name, use in uses.items()}
    assert "used as: view" in r3("inspect", tmp_path / "a.csv")[1]
    assert wanted(text, kinds={"meh": "ignore"}) == ["a", "b", "d"]
    assert wanted(text, kind_column="none") == ["a", "b", "c", "d"]
    strengths = baskets.wanted(splits.as_log(read(text)), is_ordered=False).strengths
    assert strengths.tolist() == [0.25, 1, 0.25, 0.5]
    with pytest.raises(r3_keras.InputError, match="The use of a kind"):
        read(text, kinds="meh=boring")


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("view_cart", "view"),
        ("ｂｕｙ", "purchase"),
        ("RemoveFromCart", "removal"),
        ("order_cancelled", "return"),
    ],
)
def test_the_first_telling_word_decides_a_kinds_use(name, use):
    assert kinds.use_of(name) == use


def test_visitors_are_counted_and_never_taken_for_a_customer():
    table = pd.DataFrame(
        {"user": ["7", None, None], "item": list("abc"), "order": ["1", "7", None]}
    )
    facts = r3_keras.inspect(table)
    assert (facts["users"], facts["rows_by_visitors"], facts["orders"]) == (2, 1, 2)
    assert facts["skipped_rows"] == {"no user or item": 1}


def test_a_time_later_than_tomorrow_is_a_bad_row():
    text = "user,item,time u,a,2024-01-01 u,b,2099-01-01"
    with pytest.raises(r3_keras.InputError, match="2099.*--allow-future"):
        read(text)
    assert (len(read(text, skip_bad_rows=True)), len(read(text, allow_future=True))) == (1, 2)


def test_the_hold_out_keeps_baskets_whole_whatever_the_row_order():
    table, marks = helpers.grocer(), []
    for rows in (table, table.sample(frac=1, random_state=0)):
        events = baskets.wanted(splits.as_log(r3_keras.read(rows)), is_ordered=False)
        marks.append(held_out.held_rows(events))
    assert np.array_equal(*marks) and marks[0].any()
    assert not set(events.baskets[marks[0]]) & set(events.baskets[~marks[0]])
