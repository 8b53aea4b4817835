import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoset.config.log import LogConfig
from autoset.errors import UserError
from autoset.inputs import logs
from autoset.inputs.logs.clicks import count
from autoset.inputs.tables import read_table
from autoset.storage import text

HEADER = ("image_id", "query", "clicks")
ROWS = [
    ("007", "red, car", 3),
    ("7", "null", 1200),
    ("b/c+1", "café 犬", 0),
    ("NA", "", 1),
    ("x1", '32" tv', 2),
]


def delimited(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


def json_lines(rows):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out, **options)
    return out.getvalue()


def workbook(rows):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(out)
    return out.getvalue()


def zipped(*contents):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return out.getvalue()


class Log:
    """All that a log holds."""

    def __init__(self, *paths, chunk_size=1 << 26, **settings):
        self.chunks = pickle.loads(pickle.dumps(logs.plan(paths, LogConfig(**settings), chunk_size)))
        batches = [batch for chunk in self.chunks for batch in logs.read(chunk)]
        assert all(
            b.rows.select(range(4)).schema == logs.ROWS and b.unreadable.schema == logs.UNREADABLE
            for b in batches
        )
        rows = [tuple(row.values()) for batch in batches for row in batch.rows.to_pylist()]
        self.rows, self.locations = [row[:3] for row in rows], [row[3] for row in rows]
        self.unreadable = [
            (r["reason"], r["text"]) for batch in batches for r in batch.unreadable.to_pylist()
        ]


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(content, name="log"):
        path = tmp_path_factory.mktemp("log") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


CSV = delimited([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
NESTED = [
    {"hit": {"image": {"id": i}}, "query": {"text": q, "by": "a@b.org"}, "clicks": c} for i, q, c in ROWS
]
FORMS = {
    "a.csv": CSV,
    "semicolons.csv": delimited([HEADER, *ROWS], ";"),
    "quoted.tsv": delimited([HEADER, *ROWS], "\t", quoting=csv.QUOTE_ALL),
    "clickture.tsv": "".join(f"{image}\t{query}\t{clicks}\n" for image, query, clicks in ROWS),
    "bare.csv": delimited(ROWS),
    "mac.csv": CSV.replace("\r\n", "\r"),
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16le.csv": CSV.encode("utf-16"),
    "utf16be.csv": f"\ufeff{CSV}".encode("utf-16-be"),
    "sep.csv": "sep=|\n" + delimited([HEADER, *ROWS], "|"),
    "title.csv": f"Search report,,\nExported,2024-01-01\n,,\n{CSV},,\n\n",
    "padded.csv": delimited([HEADER, *((*row, "") for row in ROWS)]),
    "joined.csv": "\ufeff" + delimited([HEADER, *ROWS[:2]]) + "\ufeff" + delimited([HEADER, *ROWS[2:]]),
    "names.csv": delimited(
        [("", "Click Count", "ID", "searchTerm", " IMAGE-ID"), *((9, c, 9, q, i) for i, q, c in ROWS)]
    ),
    "a.jsonl": json_lines(ROWS),
    "a.parquet": parquet(dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))),
    "a.csv.GZ": gzip.compress(CSV[:30].encode()) + gzip.compress(CSV[30:].encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.jsonl.zst": pa.compress(json_lines(ROWS).encode(), "zstd", asbytes=True),
    "a.zip": zipped(CSV),
    "a.json": json.dumps(RECORDS),
    "indented.json": json.dumps({"took": 1, "rows": RECORDS}, indent=2).encode("utf-16"),
    "nested.jsonl": "".join(json.dumps(row) + "\n" for row in NESTED),
    "nested.parquet": parquet(pa.Table.from_pylist(NESTED)),
    "a.xlsx": workbook([("Search report",), (), HEADER, *ROWS]),
}

GA4 = {
    "event_name": "select_item",
    "user_pseudo_id": "u",
    "event_params": [{"key": "search_term", "value": {"int_value": None, "string_value": "boat"}}],
    "items": [{"item_id": "a", "item_list_index": 1}, {"item_id": "b", "item_list_index": 2}],
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(save, name):
    log = Log(save(FORMS[name], name))
    assert (log.rows, log.unreadable) == (ROWS, [])


@pytest.mark.parametrize(
    ("suffix", "compress"),
    {
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
        "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
        "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    }.items(),
)
def test_compressed_files_joined_end_to_end_are_read_whole_unless_cut_short(save, suffix, compress):
    content = compress(CSV.encode()) + compress(delimited(ROWS * 2000).encode())
    assert Log(save(content, f"whole.csv.{suffix}")).rows == ROWS * 2001
    with pytest.raises(UserError, match="Cannot read"):
        Log(save(content[:-9], f"short.csv.{suffix}"))


@pytest.mark.parametrize(
    ("content", "settings", "rows"),
    [
        ("image,query,user_id,position\na,dog,5,1\na,dog,6,2", {}, [("a", "dog", 1)] * 2),
        ("image,query,clicked\na,dog,True\nb,cat,false", {}, [("a", "dog", 1), ("b", "cat", 0)]),
        ("image,query,taps\na,dog,5", {"events": True}, [("a", "dog", 1)]),
        ("a1\tdog\nb2\tred cat", {}, [("a1", "dog", 1), ("b2", "red cat", 1)]),
        ("dog\ta1\t2\nred cat\tb2\t3", {}, [("a1", "dog", 2), ("b2", "red cat", 3)]),
        ("2\tdog\tx\ta", {"id_column": 4, "query_column": 2, "clicks_column": 1}, [("a", "dog", 2)]),
        (
            "Bild;Wort\na;Bär".encode("cp1252"),
            {"id_column": "bild", "query_column": "Wort", "encoding": "cp1252"},
            [("a", "Bär", 1)],
        ),
        ("image,query\na,red%20rose\nb,50%acrylic", {}, [("a", "red rose", 1), ("b", "50%acrylic", 1)]),
        ("image,query\na,r&amp;b x@y.org", {}, [("a", "r&b  ", 1)]),
        (json.dumps({"id": "a", "tags": ["роза", "сад"]}), {}, [("a", "роза", 1), ("a", "сад", 1)]),
        (parquet({"id": ["a"], "tags": [["x y", "z"]]}), {}, [("a", "x y", 1), ("a", "z", 1)]),
        ("id,tags\na,\"['x', 'y']\"\nb,[new] z", {}, [("a", "x", 1), ("a", "y", 1), ("b", "[new] z", 1)]),
        (json.dumps({"query.text": "dog", "image.id": "a"}), {}, [("a", "dog", 1)]),
        (json.dumps(GA4), {}, [("a", "boat", 1), ("b", "boat", 1)]),
        (parquet(pa.Table.from_pylist([GA4])), {}, [("a", "boat", 1), ("b", "boat", 1)]),
        ("image,query,what\na,dog,Click\nb,dog,view", {}, [("a", "dog", 1), ("b", "dog", 0)]),
        ("image,query,event\na,dog,c\nb,dog,i", {"click_events": "c"}, [("a", "dog", 1)]),
        ("image,query,clicks,event\na,dog,2,wedding", {}, [("a", "dog", 2)]),
        ("sku,title\na,Red Shoe", {}, [("a", "Red Shoe", 1)]),
        ("image:query\na:dog", {"delimiter": ":"}, [("a", "dog", 1)]),
        ('image, query, clicks\na , "red, car", "1,000"', {}, [("a", "red, car", 1000)]),
        ("image;query;clicks\na;dog;1.000\nb;cat;2", {}, [("a", "dog", 1000), ("b", "cat", 2)]),
        ("image,query,clicks\na,dog,1.000\nb,cat,2.000", {}, [("a", "dog", 1), ("b", "cat", 2)]),
        ("id,query,file\n1,dog,a.jpg\n2,pup,a.jpg", {}, [("a.jpg", "dog", 1), ("a.jpg", "pup", 1)]),
        (
            json_lines([(7, 2024, 3.0), ("007", None, "1,000"), (2**70, "\udc00", 1)]),
            {},
            [("7", "2024", 3), ("007", "", 1000), (str(2**70), "?", 1)],
        ),
        (json_lines([("2024-01-01", "\udc00", 1)]), {}, [("2024-01-01", "?", 1)]),
        (
            parquet(
                {"id": [1e15], "query": pa.array(["a"]).dictionary_encode(), "clicks": [2.0], "x": [[1]]}
            ),
            {},
            [("1000000000000000", "a", 2)],
        ),
    ],
    ids=lambda value: "",
)
def test_layouts(save, content, settings, rows):
    log = Log(save(content), **settings)
    assert (log.rows, log.unreadable) == (rows, [])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (
            "Bild,Wort,Klicks\na1,Hund,3\nb2,Katze,4",
            "log",
            r"(?s)which column is which.*'Wort', 'Hund'.*log.id_column",
        ),
        ("image,Wort\na1,Hund", "log", "which column is which"),
        ("a1\tdog\t1700000000\nb2\tcat\t1700000001", "log", "which column is which"),
        ("dog\ta1\tExcellent\ncat\tb2\tBad", "log", "which column is which"),
        ("a1\t3\nb2\t4", "log", "which column is which"),
        ("image,clicks\na,3", "log", "log.query_column"),
        ("image,query,clicks_per_day\na,dog,3", "log", "whether column 'clicks_per_day' counts clicks"),
        ("image,query,clicks,clicks\na,dog,3,4", "log", "could mean the same.*log.clicks_column"),
        ("sku,query,image_url\np,dog,a.jpg\np,dog,b.jpg", "log", "'sku' or 'image_url'"),
        ("image,query,clicks\n" + "a,dog,0.5\nb,cat,1\n" * 20, "log", "(?s)20 of the 40 rows.*a,dog,0.5"),
        ("image,query\na,café".encode("cp1252"), "log", "log.encoding"),
        ('[{"image": "a", "query": "dog"}', "log.json", "not one whole JSON document"),
        (zipped(CSV), "log.xlsx", "Cannot read the workbook"),
        ("query_id,query\n1,dog", "log", "No file of the log has the id column"),
        (zipped(CSV, CSV), "log.zip", "holds 2 files"),
        (gzip.compress(CSV.encode())[:-20], "log.gz", "Cannot read"),
        (FORMS["a.parquet"][:-20], "log.parquet", "Cannot read"),
        (parquet({"image": [b"\xff"], "query": ["a"]}), "log", "not UTF-8 text or numbers"),
    ],
    ids=lambda value: "",
)
def test_doubt_and_damage_are_explained(save, content, name, message):
    with pytest.raises(UserError, match=message):
        Log(save(content, name))


def test_a_wrong_setting_is_explained(save):
    with pytest.raises(UserError, match="Did you mean 'query'"):
        Log(save(CSV), query_column="querry")


@pytest.mark.parametrize(
    ("cell", "number"),
    {
        **dict.fromkeys(
            ["1,000", "1.000", "1\u202f000", "1'000", "1,000.00", "1.000,0", "1E+03", " 1000.0 "], 1000
        ),
        **dict.fromkeys(["", "-1", "1.5", "0.125", "1,5", "1,000.5", "nan", "inf", "1_000", "9" * 20], None),
        "1,00,000": 100_000,
    }.items(),
)
def test_clicks_are_whole_numbers(cell, number):
    assert count(cell) == number


def test_stray_quotes_swallow_nothing(save):
    rows = [("a1", '"red car', 1), ("b2", "dog", 2), ("c3", 'tv 32"', 3), ("d4", '"a" b', 4), ("e5", '"', 5)]
    assert Log(save("".join(f"{i}\t{q}\t{c}\n" for i, q, c in rows))).rows == rows
    del rows[2]  # In CSV, this would close the first quote.
    assert Log(save("".join(f"{i},{q},{c}\n" for i, q, c in rows))).rows == rows


def test_locations(save):
    url = "https://example.com/w_1,h_2/a.jpg"
    log = Log(save(delimited([("url", "query"), (url, "dog")])))
    assert (log.rows, log.locations) == ([(url, "dog", 1)], [url])
    assert Log(save(f"{url}\tdog\t1")).locations == [url]
    assert Log(save("image_id,query,path\na,dog,../a.png\nb,cat,")).locations == ["../a.png", None]


def test_unreadable_rows_are_kept_with_reasons(save):
    bad = [b"b,dog", b"c,dog,many", b",dog,1", b"d,caf\xe9,1", b"e," + b"x" * 2 * text.MAX_LINE, b"Total,,9"]
    path = save(b"image,query,clicks\n" + b"".join(row + b"\na,dog,1\n" for row in bad))
    log = Log(path)
    assert log.rows == [("a", "dog", 1)] * 6
    assert sorted(log.unreadable) == [
        ("a spreadsheet's total", "Total,,9"),
        ("clicks are not a whole number", "c,dog,many"),
        ("does not have 3 cells", "b,dog"),
        ("line too long", "e," + "x" * 998),
        ("no image ID", ",dog,1"),
        (
            "not in the encoding utf-8: set log.encoding, for example to windows-1252 for a file from Excel",
            "d,caf\ufffd,1",
        ),
    ]
    with pytest.raises(UserError, match="unreadable"):
        Log(path, max_unreadable=0)


def test_an_endless_query_is_counted_as_unreadable(save):
    log = Log(
        save(json_lines([("a", "dog", 1), ("b", "\ufdfa" * 50_001, 1), ("c", "dog " * 2000 + "cat", 1)]))
    )
    assert [row[0] for row in log.rows] == ["a", "c"]
    assert [reason for reason, _ in log.unreadable] == ["the query is too long"]


def test_bad_json_lines_cost_no_others(save):
    good = json_lines([("a", "dog", 1)] * 700)
    log = Log(save(good + '{"image_id": "b", "que\n[1]\nnull\n' + json_lines([("c", "dog", 1.234)]) + good))
    assert log.rows == [("a", "dog", 1)] * 1400
    assert [reason for reason, _ in log.unreadable] == ["not a JSON object"] * 3 + [
        "clicks are not a whole number"
    ]


def test_shards(tmp_path):
    shards = {
        "0.csv": b"image,query,clicks\na,dog,2",
        "1.csv": b"query,image,url\ncat,b,b.jpg",
        "2.csv": b"",
        "3.csv": b"image,query\n",
        "4.csv.gz": gzip.compress(b""),
        "5.parquet": parquet({"other": pa.array([], pa.string())}),
        "_SUCCESS": b"done",
        ".0.csv.crc": b"\0\0\0\0",
        "README.md": b"Logs",
    }
    for name, content in shards.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "latest.csv").symlink_to(tmp_path / "1.csv")
    log = Log(tmp_path, tmp_path / "*.csv", tmp_path / "0.csv")
    assert (log.rows, log.locations) == ([("a", "dog", 2), ("b", "cat", 1)], [None, "b.jpg"])


def test_partitions_are_columns_and_later_shards_take_the_first_header(tmp_path):
    for clicked, image in enumerate("ab"):
        (folder := tmp_path / f"day=1/clicked={clicked}").mkdir(parents=True)
        (folder / "0.parquet").write_bytes(parquet({"image": [image], "query": ["dog"]}))
    (tmp_path / "log.tsv000").write_text("n\tquery\tuser\timage\n2\tcat\tu\tc")
    (tmp_path / "log.tsv001").write_text("3\towl\tu\td")
    assert Log(tmp_path).rows == [("a", "dog", 0), ("b", "dog", 1), ("c", "cat", 2), ("d", "owl", 3)]


def test_a_sheet_of_notes_is_passed_over(save):
    book = openpyxl.load_workbook(io.BytesIO(workbook([HEADER, *ROWS])))
    book.create_sheet("Read me", 0).append(["Exported in May"])
    book.save(path := save("", "log.xlsx"))
    assert Log(path).rows == ROWS


def test_padded_lists_markup_and_full_width_events(save):
    rows = [("a", ' ["fox",\xa0"snow"] ', "\uff43lick"), ("b", '<a href="x">red</a>, 3<x<5', "click")]
    log = Log(save(delimited([("image_id", "query", "event"), *rows])))
    assert log.rows == [("a", "fox", 1), ("a", "snow", 1), ("b", " red , 3<x<5", 1)]


def test_unsplash_conversions_are_clicks_by_people(save):
    header = "converted_at conversion_type keyword photo_id anonymous_user_id conversion_country"
    rows = [header.split(), ("2020-07-29 00:08:04.221", "download", "fox", "-ABm_x", "dd01ebdd", "NA")]
    log = Log(save(delimited(rows, "\t"), "conversions.tsv000"))
    assert (log.rows, log.chunks[0].layout.people) == ([("-ABm_x", "fox", 1)], ("anonymous_user_id",))


def test_a_chunk_changes_with_its_file(save):
    path = save(CSV)
    before = repr(Log(path).chunks)
    assert repr(Log(path).chunks) == before
    os.utime(path, (1, 1))
    assert repr(Log(path).chunks) != before


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "parquet", "utf-16"])
def test_big_files_give_each_row_once(save, form):
    rows = [(f"i{n}", "a\n\nb,c" if n % 4000 < 2500 else f"query {n}", n) for n in range(16_000)]
    content = {
        "csv": lambda: delimited([HEADER, *rows]),
        "tsv": lambda: delimited([HEADER, *rows], "\t"),
        "jsonl": lambda: json_lines(rows),
        "parquet": lambda: parquet(
            dict(zip(HEADER, zip(*rows, strict=True), strict=True)), row_group_size=999
        ),
        "utf-16": lambda: delimited([HEADER, *rows]).encode("utf-16"),
    }[form]()
    log = Log(save(content), chunk_size=70_000)
    assert (log.rows, log.unreadable) == (rows, [])
    assert (len(log.chunks) > 2) == (form != "utf-16")


def test_read_table(save):
    def read(content, **options):
        return pa.concat_tables(read_table(save(content), **options)).to_pylist()

    assert read("Marks\nimage,verdict\n007,no", names=["verdict"]) == [{"image": "007", "verdict": "no"}]
    assert read("url\nhttp://a/b,c\nhttp://a/d,e") == [{"url": "http://a/b,c"}, {"url": "http://a/d,e"}]
    assert read("dog\ta\n", header=None) == [{"1": "dog", "2": "a"}]
    assert read('{"id": 1}\n{"id": "b", "x": [1]}') == [{"id": "1", "x": None}, {"id": "b", "x": "[1]"}]
    with pytest.raises(UserError, match=r"does not have 2 cells.*'b'"):
        read("id,url\na,x\nb")


TEXT = st.text("ab1é犬 ,;|\"'\n\\", max_size=8)
ANY_ROWS = st.lists(st.tuples(TEXT.map("i{}d".format), TEXT, st.integers(0, 10**12)), min_size=1)


@given(ANY_ROWS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_written_rows_read_back(save, rows, delimiter, quoting):
    if delimiter == "\t":  # There, a line that looks like a whole row is taken for one.
        rows = [(image.replace("\n", ""), query, clicks) for image, query, clicks in rows]
    assert Log(save(delimited([HEADER, *rows], delimiter, quoting=quoting))).rows == rows
    assert Log(save(json_lines(rows))).rows == rows


@given(st.lists(st.text('a" ,', max_size=5)))
def test_every_line_of_unquoted_tsv_is_a_row(save, queries):
    queries = [*queries, "dog"]
    log = Log(save("".join(f"k{n}\t{query}\t{n}\n" for n, query in enumerate(queries))))
    assert [(image, clicks) for image, _, clicks in log.rows] == [(f"k{n}", n) for n in range(len(queries))]


@given(st.sampled_from(list(FORMS)), st.integers(0, 200), st.integers(0, 20), st.binary(max_size=8))
def test_damage_never_crashes(save, name, start, length, junk):
    content = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    with contextlib.suppress(UserError):
        Log(save(content[:start] + junk + content[start + length :], name))
