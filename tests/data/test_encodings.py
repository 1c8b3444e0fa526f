"""Text files in Unicode, in code pages, and with damaged bytes."""

import pytest

from summarize import UserError
from tests.data.writers import delimited, json_lines, read, saved

PAIRS = [("My aunt’s label says 25 µg", "Café-au-lait spots, naïve question"), ("a", "b")]
PLAIN = [("I have had a headache for three days since I started the tablets.", "Is it safe?")]
LANGUAGES = {
    "cp1251 koi8-r": "У меня третий день болит голова после таблеток. Это опасно или пройдёт?",
    "cp1250": "Od trzech dni boli mnie głowa, biorę tabletki. Mogę je łączyć z kawą?",
    "windows-1250": "Už třetí den mě bolí hlava, beru nové léky. Můžu je užívat s čajem? Děkuji.",
    "cp1252": "Größere Übelkeit, 38,5 °C – à côté de ça, ¿está el niño en peligro?",
    "cp1253": "Έχω πονοκέφαλο εδώ και τρεις μέρες μετά από τα νέα χάπια. Είναι επικίνδυνο;",
    "cp1254": "Üç gündür başım ağrıyor, yeni ilaçlar alıyorum. Bu tehlikeli mi?",
    "cp1255": "יש לי כאב ראש כבר שלושה ימים אחרי התרופה החדשה. האם זה מסוכן?",
    "cp1256": "أعاني من صداع منذ ثلاثة أيام بعد الدواء الجديد. هل هذا خطير؟",
    "cp1257": "Tris dienas man skauda galvą, pradėjau gerti vaistus. Ar tai pavojinga širdžiai?",
    "cp874": "ฉันปวดหัวมาสามวันแล้วหลังจากกินยาใหม่ อันตรายไหม",
    "cp932 euc_jp iso2022_jp": "新しい薬を飲んでから三日間頭が痛いです。これは危険でしょうか。",
    "cp949": "새 약을 먹은 뒤 사흘째 머리가 아픕니다. 위험한가요?",
    "cp950": "我吃了新藥以後頭痛了三天，請問這是不是很危險，需要去醫院看醫生嗎？",
    "gb18030": "我吃了新药以后头疼了三天，请问这是不是很危险，需要去医院看医生吗？",
}


@pytest.mark.parametrize("pairs", [PAIRS, PLAIN * 99, PLAIN * 99 + PAIRS], ids=len)
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
def test_unicode_is_read_without_a_word(encoding, pairs, capsys):
    for name, write in {"a.csv": delimited, "a.jsonl": json_lines}.items():
        assert read(saved(name, write(pairs).encode(encoding))) == pairs
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_holds_whatever_encoding_is_named(encoding, capsys):
    assert read(saved("a.csv", delimited(PAIRS).encode(encoding)), encoding="cp1251") == PAIRS
    assert capsys.readouterr().err == ""


def test_a_named_encoding_is_followed_with_a_warning_in_a_file_that_may_be_utf8(capsys):
    assert read(saved("a.csv", delimited([("café", "x")])), encoding="cp1252") == [("cafÃ©", "x")]
    assert "warning: a.csv may be UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoding", "text"),
    [(encoding, text) for names, text in LANGUAGES.items() for encoding in names.split()],
    ids=lambda value: value if value.isascii() else "",
)
def test_a_code_page_is_recognised_with_a_warning_or_named_with_a_notice(encoding, text, capsys):
    pairs = [(text, "x")]
    assert read(saved("a.csv", delimited(pairs).encode(encoding))) == pairs
    assert "warning: a.csv is not UTF-8, and is read as" in capsys.readouterr().err
    assert read("a.csv", encoding=encoding) == pairs
    assert capsys.readouterr().err.startswith(f"a.csv is not UTF-8, and is read as {encoding} (")


@pytest.mark.parametrize(
    "text", ["I don’t know", "the “new” one", "a café", "Sjögren", "50 µg", "38 °C", "£5", "a – b"]
)
def test_english_with_one_accent_or_sign_is_read_as_windows_saved_it(text):
    pairs = [*PLAIN * 5, (f"She said {text} and left.", "x"), *PLAIN * 5]
    assert read(saved("a.csv", delimited(pairs).encode("cp1252"))) == pairs


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("½ tablet, 2 m², £5 ±1 Tylenol®", "cp850"),
        ("I’ve had it, and don’t know why", "mac_roman"),
        ("Mr Wałęsa rang.", "iso8859-2"),
        ("She wrote Привет on it.", "cp1251"),
        ("새 약을 먹었다", "iso2022_kr"),
    ],
)
def test_a_named_encoding_beats_the_guess(text, encoding):
    pairs = [*PLAIN * 5, (text, "x")]
    assert read(saved("a.csv", delimited(pairs).encode(encoding)), encoding=encoding) == pairs


def test_a_guess_with_next_to_no_confidence_is_refused_and_the_name_is_followed():
    pairs = [("50 µg ± 2, Ménière", "x")]
    with pytest.raises(UserError, match=r"a\.csv .*--encoding"):
        read(saved("a.csv", delimited(pairs).encode("cp1252")))
    assert read("a.csv", encoding="cp1252") == pairs


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_after_megabytes(encoding):
    pairs = [(PLAIN[0][0] * 1000, "x")] * 50 + PAIRS
    assert read(saved("a.csv", delimited(pairs).encode(encoding))) == pairs


UTF8 = json_lines(PAIRS).encode()


@pytest.mark.parametrize(
    ("content", "named", "fault"),
    [
        (UTF8 + UTF8.replace(b"label", b"l\xffbel"), None, "line 3: not UTF-8"),
        (UTF8 + UTF8[: UTF8.index("’".encode()) + 2], None, "line 3: not UTF-8"),
        (UTF8 + json_lines(PAIRS).encode("cp1252"), None, "line 3: not UTF-8"),
        (UTF8 * 20_000 + b"\xe9\n", None, "line 40001: not UTF-8"),
        (b"\xef\xbb\xbfchq,faq\ra,\xff\r", None, "line 2: not UTF-8"),
        (UTF8.decode().encode("utf-16")[:-1], None, "line 2: not UTF-16"),
        (b"chq,faq\n\xe9,b\n\x81,b\n", "cp1252", "line 3: not cp1252"),
        (b"chq,faq\na,b\n", "utf-16", "line 1: not UTF-16"),
    ],
    ids=["damaged", "cut", "mixed", "late", "marked", "cut UTF-16", "misnamed", "unmarked"],
)
def test_a_byte_that_does_not_decode_is_refused_with_its_line(content, named, fault):
    with pytest.raises(UserError, match=f"a.txt, {fault}"):
        read(saved("a.txt", content), encoding=named, skip_invalid=True)


@pytest.mark.parametrize("text", [*LANGUAGES.values(), *PAIRS[0]], ids=lambda _: "")
def test_damaged_utf8_is_refused(text):
    saved("a.csv", delimited([*PLAIN * 5, (text, "x")]).encode() + b"a\xe9b,c\n")
    with pytest.raises(UserError, match=r"line 8: not UTF-8.*--encoding"):
        read("a.csv")


def test_a_file_from_an_old_mac_is_read():
    pairs = [*PLAIN * 5, ("I’ve had it, and don’t know why it’s “normal”", "x")]
    assert read(saved("a.csv", delimited(pairs).encode("mac_roman"))) == pairs
