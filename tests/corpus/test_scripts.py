"""One tokenizer for every script."""
# ruff: noqa: RUF001

import random
import unicodedata
from itertools import islice

import pytest

import pdatalog
from pdatalog.corpus.scripts import folded, words_in

WORDS = {
    "It's snake_case, v2.0!": "it s snake case v2 0",
    "文件格式错误。": "文 件 格 式 错 误",
    "ﾃﾞｰﾀを読む": "デ ー タ を 読 む",
    "ที่นี่มี๑๒": "ที่ นี่ มี ๑๒",
    "हिन्दी में किताबें।": "हिन्दी में किताबें",
    "كَتَبَ الكتـــاب، ﻻ": "كتب الكتاب لا",
    "\u200fשָׁלוֹם בֵּית־סֵפֶר": "שלום בית ספר",
    "می\u200cخواهم": "میخواهم",
    "İSTANBUL'da ışık": "istanbul da ışık",
    "Straße STRASSE STRAẞE Ma\u0308d\u00adchen": "strasse strasse strasse mädchen",
    "ΟΔΟΣ οδος": "οδος οδος",
    unicodedata.normalize("NFD", "한국어 문서를"): "한국어 문서를",
    "good👍🏽job ❤️❤ © ─": "good 👍 job ❤ ❤",
    "用Ｐｙｔｈｏｎ3写ﬁle": "用 python3 写 file",
    "Java™ don´t zero\u200bwidth": "java don t zero width",
    "\u0301 \ud800\0\n": "",
    "": "",
}


def split(texts):
    lengths, words = words_in(texts)
    words = iter(words)
    return [list(islice(words, length)) for length in lengths]


@pytest.mark.parametrize("text", WORDS, ids=ascii)
def test_the_words_of_a_text(text):
    assert split([text]) == [WORDS[text].split()]


def one_by_one(text):
    words, last = [], None
    for character in folded(text):
        if unicodedata.category(character)[0] != "M":
            kind = "whole" if character in "文のデก😀" else "letter" if character.isalnum() else None
            words += [""] * (kind == "whole" or (kind == "letter" and last != "letter"))
            last = kind
        if last:
            words[-1] += character
    return words


def test_texts_do_not_run_into_each_other():
    draw = random.Random(0)
    texts = [
        "".join(draw.choices("aB7ßİ文のデก😀क\u093f\u0e48\u0301\u200d _\n", k=draw.randrange(8))) for _ in range(3000)
    ]
    assert split(texts) == list(map(one_by_one, texts)) and split([]) == []


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        (["我喜欢踢足球", "足球比赛开始了"], ["股票价格上涨", "银行买了股票"], ["今天有足球吗", "这些股票很贵"]),
        (["काम काम", "काम है"], ["कीमा कीमा", "कीमा है"], ["काम", "कीमा"]),
        (["so 😀", "😀😀"], ["so 😡", "😡😡"], ["well😀", "well😡"]),
    ],
)
def test_new_documents_share_words_with_old_ones(first, second, new):
    assert list(pdatalog.Classifier("cdi_text").fit(first + second, list("aabb")).predict(new)) == ["a", "b"]
