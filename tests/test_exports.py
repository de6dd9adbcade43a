"""Exports as shops have them. Every file here is made up."""

import json
import pathlib

import numpy as np
import pandas as pd
import pytest

import r3_keras
from r3_keras.data import amounts, ids, kinds
from r3_keras.reading import catalogues, options, sources

EXPORTS = pathlib.Path(__file__).parent / "fixtures" / "exports"
MAY_1 = 1714572900  # 14:15 UTC.


def catalogue(source, rows=None, like=None, **settings):
    events = None if rows is None else r3_keras.read(rows)
    return catalogues.read(source, options.Options(**settings), events, like)


def example(name, **settings):
    return catalogue(EXPORTS / name, EXPORTS / f"{name.split('.')[0]}.clicks.csv", **settings)


def meeting(found, condition):
    return found.items.strings(found.matches(condition))


def clicks(*items):
    return pd.DataFrame({"user": "u", "item": items})


@pytest.mark.parametrize(
    ("name", "columns", "counts"),
    [
        ("offset_times.csv", "customer_id,sku,Created at", [48, 12, 12, 0, MAY_1]),
        (
            "shopify_orders.csv",
            "Email,Lineitem sku,Created at,Name,Lineitem quantity,Financial Status",
            [48, 8, 12, 0, MAY_1],
        ),
        ("float_ids.csv", "CustomerID,item,time", [48, 12, 12, 4, 1717200000]),
        (
            "ga4.jsonl",
            "user_pseudo_id,items.item_id,event_timestamp,event_name",
            [36, 12, 12, 12, 1717200060],
        ),
    ],
)
def test_logs_need_no_flags(name, columns, counts):
    facts = r3_keras.inspect(EXPORTS / name)
    assert ",".join(facts["columns"].values()) == columns
    found = [facts[key] for key in ("rows", "users", "items")]
    assert [*found, sum(facts["skipped_rows"].values()), facts["first_time"]] == counts
    assert not facts["unused_columns"]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID", [5, 1, 4, 0, 3]),
        ("household_id,basket_id,product_id,transaction_timestamp", [0, 2, 3, 1]),
        ("SessionId,ItemId,Time", [1, 2, 0]),
        ("Order Number,Order Status,Order Date,Email (Billing),SKU,Quantity", [3, 4, 2, 0, 5, 1]),
        ("increment_id,status,created_at,customer_email,sku,qty_ordered", [3, 4, 2, 0, 5, 1]),
        ("name,status,user,item", [2, 3]),
    ],
)
def test_shops_names_for_the_columns(write, header, expected):
    names = header.split(",")
    chosen = r3_keras.inspect(write(f"{header}\n{','.join('3' * len(names))}\n"))["columns"]
    assert list(chosen.values()) == [names[at] for at in expected]


def test_a_line_number_is_not_the_item(write):
    lines = "".join(f"{n},{n // 2},{n % 3},s{n % 3}\n" for n in range(9))
    facts = r3_keras.inspect(write("item_id,order_id,product_id,sku\n" + lines))
    assert facts["columns"]["item"] == "product_id"


def ga4(known_share):
    return [
        {
            "user_id": f"k{n % 5}" if n < 40 * known_share else None,
            "user_pseudo_id": f"{n % 8}.7",
            "event_params": [{"key": "text", "value": {"string_value": "x"}}],
            "ecommerce": {"transaction_id": f"t{n}" if n % 2 else "(not set)"},
            "items": [{"item_id": f"p{k}", "quantity": k + 1} for k in range(n % 3)],
        }
        for n in range(1, 41)
    ]


@pytest.mark.parametrize("form", ["lines", "array", "wrapped", "parquet", "frame"])
@pytest.mark.parametrize(("share", "user"), [(0.3, "user_pseudo_id"), (0.9, "user_id")])
def test_a_list_of_items_gives_a_row_for_each(write, tmp_path, form, share, user):
    records = ga4(share)
    pd.DataFrame(records).to_parquet(tmp_path / "a.parquet")
    source = {
        "lines": write("\n".join(map(json.dumps, records)), "a.jsonl"),
        "array": write(json.dumps(records), "a.json"),
        "wrapped": write(json.dumps({"events": records}, indent=1), "b.json"),
        "parquet": tmp_path / "a.parquet",
        "frame": pd.DataFrame(records),
    }[form]
    rows = r3_keras.read(source)
    assert rows.schema.columns["user"] == [user]
    entries = [(e, n) for n, r in enumerate(records, 1) for e in r["items"] if r[user] or n % 2]
    assert rows.item_ids.tolist() == [entry["item_id"] for entry, _ in entries]
    assert rows.quantities.tolist() == [entry["quantity"] for entry, _ in entries]
    assert (rows.orders > 0).tolist() == [bool(n % 2) for _, n in entries]


def test_all_parts_keep_to_one_user_column(write):
    header = "user_id,user_pseudo_id,item\n"
    parts = [write(header + ",a,x\n,b,y\n", "1.csv"), write(header + "k,a,y\n", "2.csv")]
    assert r3_keras.read(parts).user_ids.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize("batch_rows", [2, 100])
def test_an_orders_later_lines_have_its_customer_time_and_status(monkeypatch, batch_rows):
    monkeypatch.setattr(sources, "_BATCH_ROWS", batch_rows)
    rows = r3_keras.read(
        pd.DataFrame(
            [
                ("1", "ann", "refunded", "2024-05-01", "a"),
                ("1", "", "", "", "b"),
                ("1", "", "", "", "c"),
                ("2", "", "paid", "2024-05-02", "a"),
                ("3", "bob", "paid", "2024-05-03", "a"),
                ("", "", "", "", "b"),
                ("", "", "", "", "c"),
            ],
            columns=["order", "email", "financial status", "time", "sku"],
        )
    )
    assert rows.user_ids.tolist() == ["ann"] * 3 + ["order #2"] + ["bob"] * 3
    assert ((rows.times - rows.times[0]) / 86_400).tolist() == [0, 0, 0, 1, 2, 2, 2]
    assert rows.kinds.tolist() == [kinds.IGNORE] * 3 + [kinds.PURCHASE] * 4
    assert len(set(rows.orders)) == 3


def test_whole_numbers_match_with_or_without_their_point(write):
    parts = [write("user,item\n17850.0,1.5\n", "1.csv"), write("user,item\n17850,2.0\n", "2.csv")]
    rows = r3_keras.read(parts)
    assert (rows.users.strings(), rows.items.strings()) == (["17850"], ["1.5", "2.0"])
    for known in (["1234567", "7"], ["1234567.0", "7.0"]):
        index = ids.IdIndex.of(known)
        assert index.rows(["1234567.0", "7", " 7.0", 7.0, "7.00", "70"]).tolist() == [
            0,
            1,
            1,
            1,
            -1,
            -1,
        ]
        assert len(index.union(ids.IdIndex.of(["7.0", "1234567"]))) == 2


def test_a_bare_nan_is_no_id(write):
    lines = [
        {"user": u, "item": i} for u, i in (("a", "x"), (np.nan, "x"), ("a", np.nan), ("NaN", "y"))
    ]
    rows = r3_keras.read(write("\n".join(map(json.dumps, lines)), "a.jsonl"))
    assert rows.user_ids.tolist() == ["a", "NaN"]
    assert example("nan_ids.jsonl").items.strings() == sorted(map(str, range(1, 13)))


@pytest.mark.parametrize("name", ["NA", "null", "0"])
def test_a_placeholder_is_many_people_and_a_user_of_that_name_is_one(name):
    def log(count):
        users = [f"u{n % 12}" for n in range(48)] + [name] * count
        return pd.DataFrame({"user": users, "item": "x", "session": np.arange(len(users)) // 2})

    assert name in r3_keras.read(log(6)).users.strings()
    rows = r3_keras.read(log(80))
    assert (name in rows.users.strings(), len(rows.users), len(rows)) == (False, 12 + 40, 128)
    assert name not in r3_keras.read(log(6), usual=rows.schema).users.strings()


def test_a_null_word_among_numbers_is_no_item():
    rows = r3_keras.read(clicks(*map(str, range(12)), "NA"))
    assert (len(rows), len(rows.items)) == (12, 12)


def test_a_totals_row_is_no_data(write):
    assert len(r3_keras.read(write("user,item,rating\na,1,4\nb,2,5\nTotal,3,9\n"))) == 2
    assert len(r3_keras.read(write("user,item\na,Flakes\nb,Total\n"))) == 2
    for footer in ("Grand Total,,$7.00", "```"):
        found = catalogue(write(f"item,title,price\na,Hat,3\nb,Total,4\n{footer}\n"))
        assert found.items.strings() == ["a", "b"]
    assert len(catalogue(write("item,title\n1,Hat\n2,Total\n")).items) == 2
    assert len(catalogue(write("item,title\nhat,Hat\ntotal,Total cereal\n")).items) == 2


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-05-01 19:15:00 +0500", "2024-05-01 10:15:00 -04:00", "2024-05-01T19:45:00+0530"),
        *("2024-05-01 15:15:00 BST", "2024-05-01 15:15 bst", "2024-05-01 14:15:00.000 UTC"),
        *("Wed May 01 2024 06:15:00 GMT-0800 (Pacific Standard Time)", "May 1, 2024 10:15 AM EDT"),
        *("2024-05-01 16:15:00 UTC+2", "Wed, 01 May 2024 16:15:00 +0200", "May 1, 2024 2:15 pm"),
        *("01.05.2024 16:15 MESZ", "2024-05-01 15:15:00 Europe/London", "2024-05-01T14:15:00Z"),
        *("Ordered on 1 May 2024 at 7:15 AM PDT", "2024-05-01 14:15:00+00"),
    ],
)
def test_zones(write, spelling):
    assert r3_keras.read(write(f'user,item,time\na,b,"{spelling}"\n')).times.tolist() == [MAY_1]


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        *((s, "English") for s in ("le 5 mars 2021", "mar, 5 abr 2021", "5. Mai 2021 10:00")),
        *((f"2024-05-01 10:00:00 {zone}", "zone") for zone in ("IST", "CST", "+2500")),
        ("May 1, 2024 10:00 Asia/Tokyo", "not a time"),
    ],
)
def test_a_time_that_is_not_certain_is_refused(write, spelling, cause):
    with pytest.raises(r3_keras.InputError, match=cause):
        r3_keras.read(write(f'user,item,time\na,b,"{spelling}"\n'))


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("shift_jis", "木綿のエプロン、キッチン用品"),
        ("gbk", "棉质围裙，厨房用品"),
        ("euc_kr", "면 앞치마 주방 용품"),
        ("cp1250", "Żółty szalik świetna jakość"),
        ("cp1252", "Crème brûlée à la française"),
    ],
)
def test_legacy_encodings(write, encoding, title):
    assert catalogue(write(f"item,title\na,{title}\n".encode(encoding))).titles() == [title]


def test_a_part_with_no_usable_row_stops_nothing_and_each_thing_is_said_once(write, r3, tmp_path):
    header = "CustomerID,StockCode,InvoiceDate,UnitPrice,Description\n"
    for day in (1, 2, 13):
        rows = (f"{n or ''},s{n},{day}/1/2020,{n}.5,a big red tea pot lid\n" for n in range(5))
        write(header + "".join(rows), f"day{day}.csv")
    write(header + ",s1,1/1/2020,1,x\n", "0-guests.csv")
    write(header, "0-header.csv")
    write("", "0-empty.csv")
    write('{"CustomerID": null, "StockCode": "s1"}\n', "0.jsonl")
    write('{"StockCode": null, "CustomerID": 1, "InvoiceDate": "2020-01-01"}\n', "1.jsonl")
    status, out, log = r3("inspect", tmp_path, "--json")
    assert (status, json.loads(out)["rows"], json.loads(out)["last_time"]) == (0, 12, 1578873600)
    assert (log.count("\n"), "skipped 6 row(s)" in log) == (1, True)


def test_a_product_with_several_rows_is_one_item(caplog):
    found = example("shopify_products.csv")
    assert (found.id_column, len(found.items), all(found.field("Title").strings())) == (
        "Handle",
        12,
        True,
    )
    assert (
        meeting(found, "Title=Linen Scarf") == meeting(found, "Variant Price=20") == ["linen-scarf"]
    )
    assert len(meeting(found, "Option1 Value=M")) == len(meeting(found, "Tags=gift")) == 12
    assert "disagree" not in caplog.text


def test_variants_have_their_products_fields(write):
    found = example("shopify_variants.csv")
    assert (found.id_column, len(meeting(found, "Vendor=Fernmill"))) == ("Variant SKU", 6)
    assert meeting(found, "Title=Linen Scarf") == ["LIN0-M", "LIN0-S"]
    sale = write("Handle,Title,Variant SKU,Variant Compare At Price\nh,Hat,a,30\nh,,b,\n")
    assert meeting(catalogue(sale, clicks("a", "b")), "Variant Compare At Price>0") == ["a"]
    woo = write(
        "ID,SKU,Name,Categories,Parent\n1,hat,Hat,Clothing > Hats,\n2,hat-s,Hat S,,hat\n"
        "3,hat-m,Hat M,,id:1\n4,mug,Mug,Kitchen,\n"
    )
    assert meeting(catalogue(woo, clicks(2, 4)), "Categories=Hats") == ["1", "2", "3"]


def test_rows_that_disagree_are_pointed_out(write, caplog):
    found = catalogue(write("sku,name,price\na,Hat,3\na,Chapeau,\nb,Mug,4\nb,Mug,5\n"))
    assert (found.titles(), found.field("price").strings()) == (["Hat", "Mug"], ["3", "5"])
    assert "2 item(s) disagree, such as those of 'a' in 'name'" in caplog.text


def test_the_id_column_is_the_one_that_joins(write):
    assert example("two_ids.csv").id_column == "book_id"
    books = write('Book Id,Title,ISBN,Type\n1,A,"=""0141""",Book\n2,B,"=""0393""",Book\n')
    assert catalogue(books, clicks("0141", "0393")).items.strings() == ["0141", "0393"]
    assert catalogue(books, clicks("1"), items_id_column="isbn").id_column == "ISBN"
    numbered = write("id,item_id,title\n1,2,A\n2,3,B\n3,4,C\n4,9,D\n")
    assert catalogue(numbered, clicks(1, 2, 3, 4)).id_column == "item_id"
    german = write("Artikel;Art\nx;Product\ny;Book\n")
    assert catalogue(german, clicks("x", "y")).items.strings() == ["x", "y"]


def test_the_remedy_for_a_catalogue_with_no_header_works(r3, write):
    files = [EXPORTS / "headerless.clicks.csv", "--items", EXPORTS / "headerless.dat", "--json"]
    status, _, log = r3("inspect", *files)
    assert (status, "--items-columns item,title,genres" in log) == (2, True)
    for names in ("item,title,genres", "item,title"):
        assert (
            json.loads(r3("inspect", *files, "--items-columns", names)[1])["catalogue"]["joined"]
            == 12
        )
    with pytest.raises(r3_keras.InputError, match="--items-columns"):
        catalogue(write("a,Hat\nb,Mug\n"), clicks("a", "b"))


def test_each_file_has_its_own_encoding(write):
    rows, items = write("user,item\nu,чай\n".encode("koi8-r")), write("item,x\nчай,y\n", "b.csv")
    assert r3_keras.inspect(rows, items=items, encoding="koi8-r")["catalogue"]["joined"] == 1
    rows, items = write("user,item\nu,чай\n"), write("item,x\nчай,y\n".encode("koi8-r"), "b.csv")
    assert r3_keras.inspect(rows, items=items, items_encoding="koi8-r")["catalogue"]["joined"] == 1


def test_lists_in_cells(write):
    found = example("list_cells.csv")
    conditions = {"Categories=Sale": 8, "Categories!=Sale": 4, "Categories=Kitchen": 8}
    assert {c: len(meeting(found, c)) for c in conditions} == conditions
    assert found.field("Tags").strings()[:2] == ["new", "gift|new"]
    later = catalogue(write('SKU,Categories\nq,"Toys, Sale"\n'), like=found)
    assert later.field("Categories").strings() == ["Toys|Sale"]
    typed = "item_id:token\tmovie_title:token_seq\tclass:token_seq\n"
    typed += "1\tToy Story\tKids Comedy\n2\tUp\tDrama\n"
    found = catalogue(write(typed, "a.item"))
    assert (meeting(found, "class=Comedy"), found.titles()) == (["1"], ["Toy Story", "Up"])
    found = catalogue(write('item,brand\na,"Acme, Inc."\nb,"Bolt, Inc."\nc,"Acme, Inc."\n'))
    assert meeting(found, "brand=Acme, Inc.") == ["a", "c"]


@pytest.mark.parametrize("sizes", [[[7.5, 8.0], [8.0, 9.0]], [[7.5], [8, 8.5, 9, 9.5, 10.5]]])
def test_a_list_of_sizes_is_no_vector(sizes):
    found = catalogue(pd.DataFrame({"item": ["a", "b"], "fits": sizes}))
    assert (found.field("fits").kind, meeting(found, "fits=7.5")) == ("category", ["a"])


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("price", ["1.299 €", "19,99 €", "1.299,50 €", "5 €"], [1299, 19.99, 1299.5, 5]),
        (
            "x",
            ["1.299 €", "$1,299.00", "1,299円", "￥１２００", "USD 5"],
            [1299, 1299, 1299, 1200, 5],
        ),
        (
            "Cena",
            ["1 299,00 zł", "CHF 1'299.-", "Rs. 1,29,999", "Free", ""],
            [1299, 1299, 129999, np.inf, np.nan],
        ),
        ("price", ["1.299", "19.99", "14.0000", "-.5"], [1.299, 19.99, 14, -0.5]),
        ("price", ["1.250 KWD", "0.750 KWD", "12.345.678"], [1.25, 0.75, 12345678]),
        ("weight", ["1.299", "2", "1e3", "S1", "12 kg"], [1.299, 2, 1000, np.inf, np.inf]),
    ],
)
def test_amounts(name, cells, expected):
    np.testing.assert_equal(amounts.of(cells, name), expected)


def test_any_column_of_numbers_or_truths_can_filter(write):
    found = example("booleans.csv")
    assert [len(meeting(found, f"in_stock={v}")) for v in ("true", "FALSE", "1")] == [9, 3, 9]
    found = catalogue(write("item,price,average_rating,sale price\na,30,4.0,\nb,10,3,\n"))
    assert meeting(found, "average_rating>3.5") == meeting(found, "average_rating=4") == ["a"]
    assert meeting(found, "sale price>1") == []
    found = found.updated(catalogue(write("item,Price,Sale_Price\na,5,$4.50\n"), like=found))
    assert meeting(found, "Price<8") == meeting(found, "sale price>1") == ["a"]
    assert len(found.fields) == 3


def test_titles_stay_as_they_are(write):
    titles = ["[...]", "[1]", "[REC]", "Up"]
    for name in ("title", "Titel"):
        found = catalogue(pd.DataFrame({"item": range(4), name: titles}))
        assert found.field(name).strings()[::2] == titles[::2]
    assert catalogue(pd.DataFrame({"item": range(4), "title": titles})).titles() == titles


def test_titles_without_spaces_are_text():
    titles = ["麻のスカーフ", "羊毛のスカーフ", "麻のエプロン", "亚麻围巾"]
    found = catalogue(
        pd.DataFrame({"item": range(4), "商品名": titles, "分類": ["キッチン用品", "衣類"] * 2})
    )
    assert ([field.kind for field in found.fields], found.titles()) == (
        ["text", "category"],
        titles,
    )
