"""A file as people save it gives the same bars as a clean one."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table, sheet


@pytest.mark.parametrize(
    ("name", "series"),
    [
        ("clean", ["clean"]),
        ("european-spreadsheet", ["european-spreadsheet"]),
        ("r-quantmod", ["MSFT"]),
        ("time-zones", ["time-zones"]),
        ("two-tickers-long", ["IBM", "MSFT"]),
        ("two-tickers-yfinance", ["IBM", "MSFT"]),
        ("yfinance-three-header-rows", ["MSFT"]),
    ],
)
def test_exports_hold_the_clean_bars(inputs, assert_bars, name, series):
    table = read_table(inputs / f"{name}.csv")
    assert [one.name for one in table.series] == series
    assert_bars(table)


def _under_header(line):
    return lambda text: text.replace("\n", f"\n{line}\n", 1)


RESPELLINGS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", " | "),
    "aligned with spaces": lambda text: text.replace(",", "   "),
    "space after commas": lambda text: text.replace(",", ", "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: text.replace("\n", "\r\n\r\n,,,,,\r\n"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "separator hint": lambda text: "sep=,\n" + text,
    "export details": lambda text: "Prices\nExported,2024-01-31\nRows,80\n\n" + text,
    "comments": lambda text: "# one, two, three, four, five, six, seven\n# eight\n" + text,
    "group names": lambda text: ",Prices,,,,Trading\n" + text,
    "units": _under_header(",USD,USD,USD,USD,shares"),
    "totals": lambda text: text + "Total,1,2,3,4,5\n",
    "unlabelled totals": lambda text: text + ",,,,,4089138600\n",
    "notes": lambda text: text + "\nSource: an exchange, 2013\nAll rights reserved\n",
    "joined to itself": lambda text: text + text,
    "code fence": lambda text: f"```csv\n{text}```\n",
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "pounds in cp1252": lambda text: text.replace(",2", ",£2").encode("cp1252"),
    "euros in cp1252": lambda text: text.replace(",2", ",€2").encode("cp1252"),
}


@pytest.mark.parametrize("change", RESPELLINGS)
def test_respellings(inputs, read, assert_bars, change):
    table = read(RESPELLINGS[change]((inputs / "clean.csv").read_text()))
    assert table.channels == ("Open", "High", "Low", "Close", "Volume")
    assert_bars(table)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Temp °C", "Größe", "µg/m³", "Price (£)", "Año", "Preço")),
        *((name, "cp1251") for name in ("Открытие", "Дата Цена", "Температура")),
        *((name, "gbk") for name in ("开盘价 收盘价 成交量", "时间 价格", "销售额")),
        *((name, "cp932") for name in ("始値 終値 出来高", "気温 湿度", "売上①")),
        *((name, "cp949") for name in ("시가 종가 거래량", "평균기온 강수량")),
        *(("−Δ", encoding) for encoding in ("utf-8", "utf-16", "utf-8-sig")),
    ],
)
def test_names_survive_their_encoding(read, name, encoding):
    assert read(f"{name},b\n1.5,2\n3,4\n".encode(encoding)).channels == (name, "b")


def test_the_encoding_may_show_only_far_down(read):
    table = read(("x,city\n" + "1.5,Oslo\n" * 60_000 + "2.5,Malmö").encode("cp1252"))
    assert table.labels == {"city": ("Malmö", "Oslo")}


def test_a_guessed_encoding_is_named_and_can_be_set(read):
    raw = "Wartość,b\n1,2\n".encode("cp1250")
    assert "--encoding" in read(raw).notes[0]
    assert read(raw, encoding="cp1250").channels == ("Wartość", "b")
    assert read("a\n1\n", encoding="utf-8-sig").channels == ("a",)
    with pytest.raises(InputError, match="not text in utf-8"):
        read(raw, encoding="utf-8")


def test_skipped_lines_are_named(read):
    table = read("Title\n\nx,y\n1,2\n\n3,4\nSource: me\n")
    assert table.notes == (
        "Skipped above the table: line 1.",
        "Skipped as empty: line 5.",
        "Skipped below the table: line 7.",
    )


@pytest.mark.parametrize(
    ("text", "channels", "first"),
    [
        ("1.5,2\n3,4\n", ("x0", "x1"), [1.5, 2]),
        ("0,1\n1.5,2\n3,4\n", ("0", "1"), [1.5, 2]),
        (",0,1\n0,5,6\n1,7,8\n", ("0", "1"), [5, 6]),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n"3" 9 9\n', ("a", "b"), [5, 6]),
        ("# a b\n1e0 2e0\n3e0 4e0\n", ("a", "b"), [1, 2]),
        ("Adj Close\n12,5\n13\n", ("Adj Close",), [12.5]),
        ("Date,1,10\n2020-01-01,3,4\n2020-01-02,5,6\n", ("1", "10"), [3, 4]),
        ("Year,a\n,-\n1990,3\n1991,4\n", ("a",), [3]),
        ("a,a\n1,2\n3,4\n", ("a", "a (2)"), [1, 2]),
        ("Source,Me\nDate,x\n2020-01-01,3\n2020-01-02,4\n", ("x",), [3]),
        ("lat,lon,zone\n52.5,13.4,GMT\n\ntime,x\n2020-01-01,3\n2020-01-02,4\n", ("x",), [3]),
        ("Land,2001,2002,2003,2004\nA,1,2,3,4\nB,5,6,7,8\n", ("A", "B"), [1, 5]),
        (
            "TOA5,CR1000,CR1000,1234,OS\nTIMESTAMP,RECORD,AirT\nTS,RN,Deg C\n,,Avg\n"
            + "".join(f"2020-01-01 00:0{at},{at},3.5\n" for at in range(5)),
            ("AirT",),
            [3.5],
        ),
    ],
)
def test_headers(read, text, channels, first):
    table = read(text)
    assert table.channels == channels
    assert table.series[0].values[0].tolist() == first


def test_header_line_and_separator_can_be_set(read):
    assert read("700~988\n1~2\n3~4\n", separator="~", header_line=1).channels == ("700", "988")
    assert read("0,1\n1.5,2\n", header_line=0).rows == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Date,Open\n", "no rows of numbers"),
        ("<!DOCTYPE html><html>", "HTML"),
        ("Date,x,n\n2020-01-01,5,1,234\n2020-01-02,5,1,234\n", "line 2: there are more cells"),
        ('a,b\n1,"2\n3,4\n', "stray quote"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2,3\nYearly\na,b,c\n4,5,6\n", "line 5: a second table"),
        (b"PK\x03\x04broken", "cannot be read"),
        (bytes(range(256)) * 9, "data.csv"),
    ],
)
def test_unusable_files_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(inputs, read, assert_bars, monkeypatch, suffix, module):
    packed = module.compress((inputs / "clean.csv").read_bytes())
    assert_bars(read(packed, f"data.csv.{suffix}"))
    monkeypatch.setattr(sheet, "MAX_BYTES", len(packed) + 1)
    with pytest.raises(InputError, match="once unpacked"):
        read(packed, f"data.csv.{suffix}")


def test_folders_archives_and_lists_give_one_series_a_file(tmp_path, bars, assert_bars):
    folder = tmp_path / "prices"
    folder.mkdir()
    bars.assign(Extra=1.0).to_csv(folder / "A.csv")
    bars.iloc[:, ::-1].rename(columns=str.lower).to_parquet(folder / "B.parquet")
    (folder / "README.txt").write_text("Not a table.")
    with zipfile.ZipFile(tmp_path / "prices.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"inner/{file.name}")
    for source in folder, tmp_path / "prices.zip", [folder / "A.csv", folder / "B.parquet"]:
        table = read_table(source)
        assert [series.name for series in table.series] == ["A", "B"]
        assert "Left out (not in every file): Extra." in table.notes
        assert_bars(table)


def test_packed_files_inside_an_archive(tmp_path, inputs, assert_bars, monkeypatch):
    text = (inputs / "clean.csv").read_bytes()
    with zipfile.ZipFile(tmp_path / "prices.zip", "w") as archive:
        archive.writestr("A.csv.gz", gzip.compress(text))
        archive.writestr("B.csv.xz", lzma.compress(text))
    table = read_table(tmp_path / "prices.zip")
    assert [series.name for series in table.series] == ["A", "B"]
    assert_bars(table)
    monkeypatch.setattr(sheet, "MAX_BYTES", 2 * len(text) - 1)
    with pytest.raises(InputError, match="once unpacked"):
        read_table(tmp_path / "prices.zip")


def test_a_parquet_table_saved_in_parts(tmp_path, bars, assert_bars):
    both = pd.concat({"IBM": bars * 2, "MSFT": bars}, names=["Ticker"]).reset_index(0)
    both.to_parquet(tmp_path / "by-ticker", partition_cols=["Ticker"])
    table = read_table(tmp_path / "by-ticker")
    assert [series.name for series in table.series] == ["IBM", "MSFT"]
    assert_bars(table)
    (folder := tmp_path / "spark.parquet").mkdir()
    (folder / "_SUCCESS").touch()
    bars[:30].to_parquet(folder / "part-00000.snappy.parquet")
    bars[30:].to_parquet(folder / "part-00001.snappy.parquet")
    assert_bars(read_table(folder))


def test_files_that_do_not_belong_together(bars):
    with pytest.raises(InputError, match="shares no channel"):
        read_table([bars[["Open"]], bars[["Close"]]])
    with pytest.raises(InputError, match="has no times"):
        read_table([bars, bars.reset_index(drop=True)])


def test_workbooks(tmp_path, bars, assert_bars):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Daily bars", "2013 edition"]}).to_excel(book, sheet_name="Cover")
        mixed = bars.astype(object)
        mixed.iloc[0] = [str(value).replace(".", ",") for value in bars.iloc[0]]
        mixed.to_excel(book, sheet_name="Bars", startrow=3, startcol=2)
        book.sheets["Bars"]["A1"] = "Prices"
    assert_bars(read_table(path))
    with pd.ExcelWriter(path, mode="a") as book:
        (bars * 2).to_excel(book, sheet_name="Doubled")
    with pytest.raises(InputError, match=r"Bars, Doubled.*--sheet"):
        read_table(path)
    with pytest.raises(InputError, match="no sheet 'Nope'"):
        read_table(path, ReadOptions(sheet="Nope"))
    assert_bars(read_table(path, ReadOptions(sheet="Bars")))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, bars, assert_bars, state):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        bars.to_excel(book, sheet_name="Bars")
        bars[:50].to_excel(book, sheet_name="Cache")
        book.sheets["Cache"].sheet_state = state
    assert_bars(read_table(path))
    assert read_table(path, ReadOptions(sheet="Cache")).rows == 50


def test_a_strict_open_xml_workbook(tmp_path, bars, assert_bars):
    bars.to_excel(tmp_path / "usual.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "usual.xlsx") as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        for name in usual.namelist():
            part = usual.read(name).decode()
            part = part.replace("<workbook ", '<workbook conformance="strict" ')
            for area in "spreadsheetml", "officeDocument":
                old = f"schemas.openxmlformats.org/{area}/2006/"
                part = part.replace(old, f"purl.oclc.org/ooxml/{area}/")
            strict.writestr(name, part)
    assert_bars(read_table(tmp_path / "strict.xlsx"))


@pytest.mark.parametrize("axis", [0, 1])
def test_merged_cells_in_a_workbook(tmp_path, bars, assert_bars, axis):
    both = pd.concat({"IBM": bars * 2, "MSFT": bars}, axis=axis, names=["Ticker"])
    both.to_excel(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert [series.name for series in table.series] == ["IBM", "MSFT"]
    assert_bars(table)


def test_content_counts_for_more_than_the_suffix(inputs, read, assert_bars):
    assert_bars(read((inputs / "clean.csv").read_text(), "export.XLS"))


def test_pickles_are_never_loaded(tmp_path, bars):
    bars.to_pickle(tmp_path / "bars.pkl")
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    for name in "bars.pkl", "objects.npy":
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "a.npy"])
def test_too_many_cells(tmp_path, bars, monkeypatch, name):
    path = tmp_path / name
    writers = {".csv": bars.to_csv, ".parquet": bars.to_parquet, ".xlsx": bars.to_excel}
    writers.get(path.suffix, lambda path: np.save(path, bars))(path)
    monkeypatch.setattr(sheet, "MAX_CELLS", 300)
    monkeypatch.setattr(sheet, "MAX_WORKBOOK_CELLS", 300)
    with pytest.raises(InputError, match="more than 300 cells"):
        read_table(path)


def test_too_large_and_too_wide(tmp_path, read):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(sheet.MAX_BYTES + 1)
    with pytest.raises(InputError, match="more than 500 MB"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(InputError, match="the limit is 5,000"):
        read(("1.5," * 6000 + "\n") * 3)


@pytest.mark.parametrize("odd_line", ["", "\n", "7\n"])
def test_a_large_file_reads_like_a_small_one(read, odd_line):
    block = '0.25,"a, b"\n-1.5,c\n' * 20_000
    table = read(f"x,kind\n{block}{odd_line}{block}")
    middle = [7] * (odd_line == "7\n")
    assert (
        table.stack.values[:, 0].tolist() == [0.25, -1.5] * 20_000 + middle + [0.25, -1.5] * 20_000
    )
    assert table.labels == {"kind": ("a, b", "c")}
    assert table.notes == ("Skipped as empty: line 40002.",) * (odd_line == "\n")
