import bz2
import csv
import gzip
import json
import pathlib
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import py7zr
import pytest

import r3_keras
from r3_keras.reading import id_lists, streams

IDS = ["0439381673", "NA", "1e5", "Zoë", "Müller", "-Xy_3", "null", "a,b;c", 'say "hi"', "42"]
TEXTS = ["None", "two\nlines", 'a "quote", a comma; more', "", "café – 5 €", "tab\there", "#1 {x}"]


def random_table(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 40))
    return pd.DataFrame(
        {
            "user": rng.choice(IDS, size),
            "item": rng.choice(IDS, size),
            "rating": rng.integers(2, 11, size) / 2,
            "time": rng.integers(10**9, 17 * 10**8, size),
            "text": rng.choice(TEXTS, size),
        }
    )


def values(reviews):
    return [
        reviews.users.strings(reviews.user_rows),
        reviews.items.strings(reviews.item_rows),
        reviews.ratings.tolist(),
        reviews.times.tolist(),
        reviews.texts.strings() if reviews.texts else [""] * len(reviews),
    ]


def write_parts(table, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    table[:1].to_parquet(path / "part-0.parquet")
    table[1:].to_csv(path / "part-1.csv", index=False)


def write_titled(table, path):
    text = "My reviews,,,,\n\n" + table.rename(columns=lambda c: f" {c.upper()} ").to_csv(
        index=False
    )
    path.write_text(text + ",,,,\n  \n", encoding="utf-8")


def write_7z(table, path):
    with py7zr.SevenZipFile(path, "w") as archive:
        archive.writestr(table.to_csv(index=False), "inner/a.csv")


def nested(table):
    return table.assign(
        user=[{"id": user, "name": "x"} for user in table.user],
        time=[{"$date": {"$numberLong": f"{time}000"}} for time in table.time],
    )


WRITERS = {
    "plain.csv": lambda t, p: t.to_csv(p, index=False),
    "plain.csv.gz": lambda t, p: t.to_csv(p, index=False),
    "index.csv": lambda t, p: t.to_csv(p),
    "semicolons.csv": lambda t, p: t.to_csv(p, index=False, sep=";", decimal=","),
    "tabs.tsv": lambda t, p: t.to_csv(p, index=False, sep="\t"),
    "bom.csv": lambda t, p: t.to_csv(p, index=False, encoding="utf-8-sig"),
    "utf16.txt": lambda t, p: t.to_csv(p, index=False, sep="\t", encoding="utf-16"),
    "windows.csv": lambda t, p: t.to_csv(p, index=False, encoding="cp1252", lineterminator="\r\n"),
    "spaces.csv": lambda t, p: t.assign(user=" " + t.user + " ").to_csv(p, index=False),
    "title.csv": write_titled,
    "dates.csv": lambda t, p: t.assign(time=pd.to_datetime(t.time, unit="s")).to_csv(
        p, index=False
    ),
    "millis.jsonl": lambda t, p: t.assign(time=t.time * 1000).to_json(
        p, orient="records", lines=True
    ),
    "lines.json.gz": lambda t, p: t.to_json(p, orient="records", lines=True, force_ascii=False),
    "array.json": lambda t, p: t.to_json(p, orient="records", indent=1),
    "typed.parquet": lambda t, p: t.assign(
        time=pd.to_datetime(t.time, unit="s", utc=True)
    ).to_parquet(p),
    "book.xlsx": lambda t, p: t.to_excel(p, index=False, startrow=2, startcol=1),
    "parts": write_parts,
    **{
        f"a.csv.{kind}": lambda t, p: t.to_csv(p, index=False)
        for kind in ("bz2", "xz", "zip", "tar.gz")
    },
    "a.csv.zst": lambda t, p: p.write_bytes(zstd.compress(t.to_csv(index=False).encode())),
    "unpacked.csv.gz": lambda t, p: t.to_csv(p, index=False, compression=None),
    "a.7z": write_7z,
    "spaces.txt": lambda t, p: t.to_csv(p, index=False, sep=" "),
    "backslashes.csv": lambda t, p: t.assign(more='a "b" c').to_csv(
        p, index=False, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL
    ),
    **{
        f"{o}.json": lambda t, p, o=o: t.to_json(p, orient=o)
        for o in ("columns", "index", "split", "table")
    },
    "lists.json": lambda t, p: p.write_text(json.dumps(t.to_dict("list"), indent=1)),
    "wrapped.json": lambda t, p: p.write_text(
        json.dumps({"data": {"n": 1, "all": t.to_dict("records")}})
    ),
    "pretty.json": lambda t, p: p.write_text(
        "".join(json.dumps(r, indent=1) for r in t.to_dict("records"))
    ),
    "python.json": lambda t, p: p.write_text("\n".join(map(repr, t.to_dict("records")))),
    "nested.jsonl": lambda t, p: nested(t).to_json(p, orient="records", lines=True),
    "nested.parquet": lambda t, p: nested(t).to_parquet(p),
    "stars.csv": lambda t, p: t.assign(rating=[f"{r} out of 5 stars" for r in t.rating]).to_csv(
        p, index=False
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_reads_back_from_every_form(name, tmp_path):
    for seed in range(4):
        table, path = random_table(seed), tmp_path / f"{seed}-{name}"
        WRITERS[name](table, path)
        assert values(r3_keras.read(path)) == [table[c].tolist() for c in table], seed


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            "reviewerID,asin,overall,reviewTime,unixReviewTime,reviewText,summary",
            [0, 1, 2, 4, 5, 6],
        ),
        ("user_id,asin,parent_asin,rating,timestamp,title,text", [0, 2, 3, 4, 6, 5]),
        (
            "customer_id,product_id,product_parent,star_rating,review_body,review_date",
            [0, 1, 3, 5, 4],
        ),
        ("review_id,user_id,business_id,stars,text,date", [1, 2, 3, 5, 4]),
        ("Id,ProductId,UserId,Score,Time,Summary,Text", [2, 1, 3, 4, 6, 5]),
        ("reviewer_name,author,book_id,title,rating,user_rating,review", [0, 2, 5, 6]),
        ("user,product,stars,pros,cons", [0, 1, 2, 3, 4]),
        ("userId,movieId,rating,timestamp", [0, 1, 2, 3]),
    ],
)
def test_common_layouts_need_no_flags(write, header, expected):
    names = header.split(",")
    chosen = r3_keras.inspect(write(f"{header}\n{','.join('3' * len(names))}\n"))["columns"]
    assert list(chosen.values()) == [names[at] for at in expected]


def test_a_headerless_file_is_never_guessed(write):
    path = write("B001,A77,5.0,1365811200\nB002,A78,4.0,1365811200\n")
    with pytest.raises(r3_keras.InputError, match="B001,A77,5.0.*--columns user,item,rating,time"):
        r3_keras.read(path)
    assert values(r3_keras.read(path, columns="item,user,rating,time"))[0] == ["A77", "A78"]


def test_flags_choose_columns_and_unused_ones_are_pointed_out(write, r3):
    path = write("who,what,mark,opinion,when\na,b,4,it was really very good indeed,2020-01-31\n")
    flags = ["--user-column=who", "--item-column=what", "--rating-column=mark"]
    log = r3("inspect", path, *flags)[2]
    assert "'opinion' looks like the text" in log
    assert "'when' looks like the time" in log
    _, out, log = r3(
        "inspect", path, *flags, "--text-column=opinion", "--time-column=when", "--json"
    )
    assert (json.loads(out)["rows_with_text"], json.loads(out)["last_time"], log) == (
        1,
        1580428800,
        "",
    )


def test_a_whole_float_is_the_same_id_in_every_typed_form(write, tmp_path):
    table = pd.DataFrame({"user": [42.0, 7.5], "item": [42, 1], "rating": [1, 2]})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    mixed = table.assign(user=[42.0, "7.5"])
    for source in (
        table,
        mixed,
        tmp_path / "a.xlsx",
        write(table.to_json(orient="records"), "a.json"),
    ):
        assert values(r3_keras.read(source))[:2] == [["42", "7.5"], ["42", "1"]]
    with pytest.raises(r3_keras.InputError, match="rounded"):
        r3_keras.read(table.assign(user=[1e18, 1.0]))


@pytest.mark.parametrize(
    "spelling",
    [
        *("1580428800", "1580428800000", "20200131", "43861", "2020-01-31", "2020/01/31"),
        *("2020-01-31T01:00:00+01:00", "31.01.2020", "31/01/2020", "1/31/20", "31-Jan-2020"),
        *("January 31, 2020", "01 31, 2020", "1/31/2020 12:00 AM"),
        *("Fri Jan 31 01:00:00 +0100 2020", "Friday, 31st January 2020", "Posted on 2020-01-31"),
        *("Reviewed in the United States on January 31, 2020", "Thu Jan 30 16:00:00 PST 2020"),
    ],
)
def test_times_in_the_usual_spellings(write, spelling):
    assert (
        r3_keras.read(write(f'user,item,rating,time\na,b,1,"{spelling}"\n')).times[0] == 1580428800
    )


def test_an_unclear_date_is_settled_by_the_file_or_a_flag(write):
    unclear = "user,item,rating,date\na,b,1,01/02/2020\n"
    with pytest.raises(r3_keras.InputError, match="'01/02/2020' in row 2.*--date-order"):
        r3_keras.read(write(unclear))
    assert r3_keras.read(write(unclear), date_order="month-first").times[0] == 1577923200
    assert r3_keras.read(write(unclear + "a,c,1,13/02/2020\n")).times[0] == 1580515200


def test_an_open_quote_in_an_unquoted_tsv_swallows_nothing(write):
    path = write('user\titem\trating\ttext\na\tx\t1\t"open\nb\ty\t2\tplain\nc\tz\t3\tsize 5"\n')
    assert values(r3_keras.read(path))[4] == ['"open', "plain", 'size 5"']


def test_late_text_and_late_accents_are_read(write, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK_BYTES", 100)
    lines = ['{"user": 1, "item": 2, "rating": 3}'] * 20
    lines.append('{"user": "Müller", "item": 2, "rating": 3, "text": "schön"}')
    for encoding in ("utf-8", "cp1252", "utf-16"):
        users, *_, texts = values(r3_keras.read(write("\r\n".join(lines).encode(encoding))))
        assert (len(users), users[-1], texts[-1]) == (21, "Müller", "schön")


GOOD = "user,item,rating\n" + "".join(f"u{n},i,{n % 5 + 1}\n" for n in range(60))
LINE = '{"user": "a", "item": "b", "rating": 1}\n'
SKIPPABLE = {
    "five": (GOOD + "a,b,five\n", "row 62: 'five' in column 'rating'"),
    "inf": (GOOD + "a,b,inf\n", "row 62: 'inf'"),
    "thousands": (GOOD + 'a,b,"1,000"\n', "row 62: '1,000'"),
    "off scale": (GOOD + "a,b,55\n", "row 62: 55 in column 'rating' is off the scale of 1 to 5"),
    "extra cell": (GOOD + "a,b,3,oops\n", "row 62: 'oops'"),
    "extra cells": (GOOD + "a,b,3,oops,again\n", "row 62"),
    "time": ("user,item,rating,time\n" + "a,b,1,5\n" * 60 + "a,b,1,soon\n", "row 62: 'soon'"),
    "object": (LINE * 300 + '{"user": {"id": 1}, "item": "b", "rating": 1}\n', "never an object"),
    "rounded": (GOOD + "a,9.78E+12,3\n", "spreadsheet has rounded"),
    "json": (LINE * 60 + '\n{"user": "a", "it\n', "line 62"),
}
FATAL = {
    "empty": ("", "empty"),
    "header only": ("user,item,rating\n", "no row"),
    "cut gzip": (gzip.compress(GOOD.encode())[:-20], "cut off"),
    "cut parquet": (b"PAR1 and no more", "damaged Parquet"),
    "cut workbook": (b"PK\x03\x04 and no more", "workbook"),
    "cut array": ("[" + LINE + ",{", "JSON array"),
    "missing column": (
        "user,thing,rating\na,b,1\n",
        "no item column among 'user', 'thing', 'rating'",
    ),
    "missing columns": ("who,what,rating\na,b,1\n", "no user column and no item column"),
    "cut character": (
        "user,item,rating\nZoë,b,1\n".encode() + b"a,caf\xc3,1\n",
        "damaged character",
    ),
    "two scales": ("user,item,rating\na,b,4/5\nc,d,8/10\n", "out of 5 and some out of 10"),
    "zeros": (
        GOOD + "".join(f"z{n},i,0\n" for n in range(20)),
        "--unrated 0; if it is a rating, pass --scale 0 5",
    ),
    "cut bz2": (bz2.compress(GOOD.encode())[:-20], "cut off"),
    "two columns": ("user,user_id,item,rating\na,b,c,1\n", "'user' and 'user_id' could each"),
    "open quote": (GOOD + 'a,"b,1\nc,d,2\n', "not closed"),
    "open quote in text": ('user,item,rating,text\na,b,1,"x\nc,d,2,y\n', "not closed"),
    "quote open to the next": (GOOD + 'a,"b,1\nc,"d",2\n', "not closed"),
    "long row": (GOOD + "x" * (5 << 20), "limit of 4 MiB"),
    "long line": (LINE + " " * (5 << 20) + LINE, "line 2 is over the limit"),
    "deep": (LINE + '{"a":' + "[" * 100_000, "line 2 nests deeper"),
}


@pytest.mark.parametrize("kind", SKIPPABLE | FATAL)
def test_bad_input_is_one_line_and_status_2(write, r3, kind):
    content, message = (SKIPPABLE | FATAL)[kind]
    status, out, log = r3("inspect", write(content))
    assert (status, out, log.count("\n")) == (2, "", 1)
    assert "reviews.csv" in log
    assert message in log
    status, out, log = r3("inspect", write(content), "--skip-bad-rows", "--json")
    if kind in SKIPPABLE:
        assert json.loads(out)["rows"] == (300 if kind == "object" else 60)
        assert "skipped 1 row" in log
    else:
        assert status == 2


def test_rows_with_no_rating_or_id_are_counted_aloud(write, r3):
    _, out, log = r3("inspect", write(GOOD + "a,b,\na,b,NULL\n,b,3\n"), "--json")
    facts = json.loads(out)
    assert facts["skipped_rows"] == {"no user or item": 1}
    assert (facts["rows"], facts["rows_with_rating"], facts["mean_rating"]) == (62, 60, 3)
    assert "skipped 1 row" in log


def test_a_stated_scale_admits_a_far_rating(write):
    assert r3_keras.read(write(GOOD + "a,b,55\n"), scale=(0, 100)).scale == (1, 55)


def test_inspect_counts_before_merging(write):
    rows = "a,x,5,0,same\na,y,5,60,same\na,x,5,30,same\nb,x,2,86400,\n"
    facts = r3_keras.inspect(write("user,item,rating,time,text\n" + rows))
    keys = ("rows", "users", "items", "mean_rating", "rows_with_text", "first_time", "last_time")
    assert [facts[key] for key in keys] == [4, 2, 2, 4.25, 3, 0, 86400]
    assert facts["histogram"] == {"2": 1, "5": 3}
    assert list(facts["leaks"].values()) == [1, 1, 1]


@pytest.mark.parametrize(
    "content", ["007\r\nNA\r\n\r\n007", "User ID\n007\nNA\n", "x,user\n1,007\n2,NA\n"]
)
def test_id_lists(write, content):
    assert id_lists.read(write(content), "user").to_pylist() == ["007", "NA"]


AWKWARD = pathlib.Path(__file__).parent / "fixtures" / "awkward"
USUAL = {
    "rows": 6,
    "users": 3,
    "items": 3,
    "mean_rating": 19 / 6,
    "rows_with_text": 6,
    "last_time": 1620000000,
}
UNUSUAL = {
    "anonymous.csv": ({}, {"rows": 12, "rows_with_text": 12, "users": 9, "mean_rating": 3}),
    "year_only.csv": ({}, {"last_time": 1609459200}),
    "zero_is_unrated.csv": ({"unrated": 0}, {"rows": 8, "rows_with_text": 8}),
    "double_colon.dat": ({"columns": "user,item,rating,time"}, {"rows_with_text": 0}),
    "typed_header.inter": ({}, {"rows_with_text": 0}),
    "weekday_dates.json": ({"time_column": "date_added"}, {}),
}


@pytest.mark.parametrize(
    "name", sorted({p.name for p in AWKWARD.iterdir()} - {"excel_rounded_ids.csv"})
)
def test_awkward_files(name):
    """All of them are made up."""
    settings, changes = UNUSUAL.get(name, ({}, {}))
    facts = r3_keras.inspect(AWKWARD / name, **settings)
    assert {key: facts[key] for key in USUAL} == pytest.approx(USUAL | changes, rel=1e-11)


def test_skipping_is_not_suggested_where_every_row_is_bad(r3):
    status, _, log = r3("inspect", AWKWARD / "excel_rounded_ids.csv")
    assert (status, "spreadsheet has rounded" in log, "skip" in log) == (2, True, False)


def test_thumbs_and_a_rare_zero_are_ratings(write):
    for ratings in ([0, 0, 1], [-1, -1, 1], [0, 1, 1, 2, 3], [0, 0, 0.5, 1, 2, 3]):
        content = "user,item,rating\n" + "".join(f"u{n},i,{r}\n" for n, r in enumerate(ratings))
        assert r3_keras.read(write(content)).ratings.tolist() == ratings


def test_guests_get_the_same_names_in_any_order():
    table = pd.DataFrame({"user": ["Guest", "A Customer", "Guest", "guest7"], "item": list("aaab")})
    first, second = (r3_keras.read(rows).users.strings() for rows in (table, table[::-1]))
    assert (first, len(first)) == (second, 4)


def test_other_encodings_are_named_or_can_be_given(write, r3):
    content = "user,item,rating,text\nИван,b,1,Отличный чайник и быстро кипит\n"
    assert values(r3_keras.read(write(content.encode("cp1251"))))[0] == ["Иван"]
    assert "read as Windows-1251" in r3("inspect", write(content.encode("cp1251")))[2]
    assert values(r3_keras.read(write(content.encode("koi8-r")), encoding="koi8-r"))[0] == ["Иван"]


def test_several_text_columns_are_joined(write, r3):
    path = write("user,item,a,b\nu,i,one,two\n")
    assert values(r3_keras.read(path, text_column=["b", "a"]))[4] == ["two\none"]
    for flags in (["a", "b"], ["a,b"], ["a", "--text-column", "b"]):
        out = r3("inspect", "--json", "--text-column", *flags, path)[1]
        assert list(json.loads(out)["columns"].values())[2:] == ["a", "b"]


def test_a_misnamed_rating_is_pointed_out(write, r3):
    assert (
        "'bewertung' looks like the rating"
        in r3("inspect", write(GOOD.replace("rating", "bewertung")))[2]
    )


def test_an_archives_other_files_are_named_and_passed_over(tmp_path, r3):
    others = {
        "README": "Read me, please",
        "tags.csv": "user,item,tag\na,b,c",
        "movies.csv": "item,title\na,b",
    }
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, content in (others | {"ratings.csv": GOOD}).items():
            archive.writestr(f"data/{name}", content)
    _, out, log = r3("inspect", tmp_path / "a.zip", "--json")
    assert (json.loads(out)["rows"], log.count("passed over")) == (60, 3)


def test_a_json_number_is_its_digits_as_an_id_and_a_string_is_itself(tmp_path):
    users = {"42.0": "42", '"42.0"': "42.0", "1e3": "1000", '"{x}"': "{x}", '"[x"': "[x"}
    path = tmp_path / "rows.jsonl"
    lines = "".join(f'{{"user": {user}, "item": "a", "rating": 4}}\n' for user in users)
    path.write_text(lines)
    assert r3_keras.read(path).user_ids.tolist() == list(users.values())
    path.write_text(lines + '{"user": [42], "item": "a", "rating": 4}\n')
    with pytest.raises(r3_keras.InputError, match="not a usable ID"):
        r3_keras.read(path)
