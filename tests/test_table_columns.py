"""What `atc fit` makes of the tables that people bring."""

import numpy as np
import pytest

from atc.auto.columns import Roles
from atc.data.readers.typed import column_table
from atc.errors import AtcError

WORDS = np.array([a + b + c for a in "bdfglmst" for b in "aeiou" for c in "nrkp"])
CLASSES = ["billing", "shipping", "account"]


def cells(kind, size, random):
    """A column of a kind. `class` is the label that the leaking kinds give away."""

    def prose(words):
        return [" ".join(random.choice(WORDS, words)) for _ in range(size)]

    def drawn(*values):
        return [values[n % len(values)] for n in random.permutation(size)]

    rows, classes = range(size), [CLASSES[n % 3] for n in range(size)]
    return {
        "long": lambda: prose(20),
        "short": lambda: prose(5),
        "word": lambda: prose(2),
        "thrice": lambda: np.repeat(prose(9), 3)[:size].tolist(),
        "class": lambda: classes,
        "other": lambda: drawn("low", "medium", "high"),
        "bit": lambda: drawn(0, 1),
        "tick": lambda: drawn("x", "", ""),
        "stars": lambda: drawn(1, 2, 3, 4, 5),
        "scale": lambda: drawn(-1, 0, 1, ""),
        "count": lambda: drawn(*range(15)),
        "joined": lambda: drawn("a;b", "a", "b;c", "c"),
        "serial": lambda: [*rows],
        "code": lambda: [f"TK-{n:04}" for n in rows],
        "phrase": lambda: [f"Support ticket no. {n}" for n in rows],
        "run": lambda: [n // 4 for n in rows],
        "turn": lambda: [n % 4 for n in rows],
        "pairs": lambda: [n // 2 for n in rows],
        "date": lambda: drawn("2024-01-05", "2024-02-11", "2024-03-30"),
        "dated": lambda: [f"Reviewed in the United States on {word} {n}" for n, word in enumerate(prose(1))],
        "number": lambda: [n % 3 for n in rows],
        "spelled": lambda: [f"{text} sent to {name}" for text, name in zip(prose(4), classes, strict=True)],
        "sometimes": lambda: [f"{text} for {classes[n]}" * (n % 2) for n, text in enumerate(prose(4))],
        "telling": lambda: [f"{text} team{n % 3}{'ab'[n % 2]}" for n, text in enumerate(prose(4))],
        "one class": lambda: [text * (n % 3 == 0) for n, text in enumerate(prose(6))],
        "canned": lambda: [f"please see our page {'xyz'[n % 3]}" for n in rows],
    }[kind]()


def table(columns, size=60):
    """`columns` is written `name=kind,name=kind`."""
    random = np.random.default_rng(0)
    kinds = dict(column.split("=") for column in columns.split(","))
    return column_table("t.csv", {name: cells(kind, size, random) for name, kind in kinds.items()})


def inferred(source, test=None, **keys):
    roles = Roles(source, keys, test)
    roles.infer()
    return roles


def chosen(roles):
    return roles.summary.partition("; not used")[0]


@pytest.mark.parametrize("size", [21, 300])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("v1=class,v2=long", "text: v2; label: v1"),
        ("id=serial,text=long,author=class", "text: text; label: author; id: id"),
        (
            "Ticket No.=code,subject=short,body=long,category=class",
            "text: subject, body; label: category; id: Ticket No.",
        ),
        ("review=long,rating=stars,date=date,helpful_votes=count", "text: review; label: rating"),
        ("reviewText=long,overall=stars,reviewDate=dated", "text: reviewText; label: overall"),
        ("Class Index=number,Title=short,Description=long", "text: Title, Description; label: Class Index"),
        ("id=serial,keyword=other,location=word,text=long,target=bit", "text: text; label: target; id: id"),
        ("title=short,text=long,subject=other,label=bit", "text: title, text; label: label"),
        ("line=serial,sentence=long,label=class", "text: sentence; label: label"),
        ("text=long,intent=class,code=number", "text: text; label: intent"),
        ("text=long,label=number,label_text=class", "text: text; label: label"),
        ("text=long,language=class,created_at=date", "text: text; label: language"),
        ("编号=serial,评论内容=long,情感类别=class", "text: 评论内容; label: 情感类别; id: 编号"),
        ("text=long,tags=joined", "text: text; label: tags"),
        ("id=code,comment_text=long,toxic=bit,threat=bit", "text: comment_text; label: toxic, threat; id: id"),
        ("text=long,bug=tick,praise=tick", "text: text; label: bug, praise"),
        ("text=long,food=scale,wait_time=scale,price=scale", "text: text; label: food, wait_time, price"),
        ("qid1=serial,question1=short,question2=short,same=bit", "text: question1; label: same; pair: question2"),
        ("sentence1=thrice,sentence2=short,label=other", "text: sentence1; label: label; pair: sentence2"),
        ("hypothesis=short,premise=thrice,label=other", "text: premise; label: label; pair: hypothesis"),
        ("question=thrice,answer=long,label=bit", "text: question; label: label; pair: answer"),
        ("source=long,target=long,label=bit", "text: source; label: label; pair: target"),
        ("column1=class,column2=short,column3=long", "text: column2, column3; label: column1"),
        ("column1=bit,column2=long,column3=long", "text: column2; label: column1; pair: column3"),
        ("text=thrice,aspect=class,label=bit", "text: text; label: label; pair: aspect"),
        (
            "Dialogue_ID=run,Utterance_ID=turn,Speaker=other,Utterance=short,Emotion=class",
            "text: Utterance; label: Emotion; dialogue: Dialogue_ID; speaker: Speaker; order: Utterance_ID",
        ),
        ("scene=run,who=other,line=short,funny=bit", "text: line; label: funny; dialogue: scene; speaker: who"),
        ("text=long,label=class,kfold=turn", "text: text; label: label; fold: kfold"),
    ],
)
def test_usual_tables_need_no_option(columns, expected, size):
    assert chosen(inferred(table(columns, size))) == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("subject=short,body=long,priority=other,category=class", 'could be "category" or "priority".*--label'),
        ("text=long,stars=stars,useful=turn,funny=count", "--label"),
        ("text=long,sentiment=bit,verified=bit", '"sentiment" or "verified"'),
        ("Nachricht=long,Abteilung=class,mobil=bit,neu=bit,vip=bit", '"Abteilung" or "mobil"'),
        ("text=long,genre=other,a=bit,b=bit,c=bit,d=bit", '"genre" or "a"'),
        ("text=long,group=pairs,source=other", '"source" or "group"'),
        ("text=long,label=class,target=bit", '"label" or "target"'),
        ("id=serial,text=long,date=date", "no column looks like the label.*--label"),
        ("id=serial,label=class", "no column looks like the text.*--text"),
    ],
)
def test_an_ambiguous_table_stops_and_names_the_option(columns, message):
    with pytest.raises(AtcError, match=message):
        inferred(table(columns))


def test_what_the_user_names_stays_whatever_its_case():
    source = table("subject=short,body=long,priority=other,category=class")
    assert chosen(inferred(source, label=["Priority"])) == "text: subject, body; label: priority"
    assert chosen(inferred(source, text=["BODY"], label=["category"])) == "text: body; label: category"
    with pytest.raises(AtcError, match='Did you mean "category"'):
        inferred(source, label=["catgory"])


@pytest.mark.parametrize(
    "column",
    [
        *(f"notes={kind}" for kind in ("spelled", "sometimes", "telling", "one class")),
        "subject=spelled",
        "routing_text=spelled",
        "description=canned",
        "resolution=long",
        "agent reply=long",
    ],
)
def test_a_column_that_gives_the_label_away_is_no_input(column):
    roles = inferred(table(f"{column},message=short,label=class"))
    assert chosen(roles) == "text: message; label: label"
    assert f'"{column.partition("=")[0]}"' in roles.notices[0]


def test_an_id_in_words_is_no_input():
    roles = inferred(table("title=phrase,body=long,label=class"))
    assert (roles.keys["text"], len(roles.notices)) == (["body"], 1)


def test_a_subject_that_merely_predicts_well_is_an_input():
    assert inferred(table("subject=telling,body=long,label=class")).keys["text"] == ["subject", "body"]


def test_a_leaking_text_that_the_user_names_gets_a_warning():
    [notice] = inferred(table("notes=spelled,body=long,label=class"), text=["notes"]).notices
    assert '"notes" seems to give the label away' in notice


def test_the_test_table_shows_what_is_the_label_and_what_is_no_input():
    train = table("id=serial,body=long,details=long,priority=other,team=class")
    assert chosen(inferred(train, table("body=long,priority=other"))) == "text: body; label: team"


def test_a_group_or_a_fold_is_used_only_where_it_is_sound():
    assert inferred(table("text=long,label=class,group=pairs")).keys["group"] == "group"
    assert "group" not in inferred(table("text=long,label=pairs,group=pairs")).keys
    roles = inferred(table("text=thrice,label=class,fold=turn"))
    assert "fold" not in roles.keys
    assert "parts rows" in roles.notices[0]


@pytest.mark.parametrize(("end", "span"), [(2, "; start: from; end: to"), (1, "")])
def test_a_term_inside_its_text_is_a_target(end, span):
    texts = table("text=long")["text"]
    terms = {"term": [text.split()[1] for text in texts], "from": [1] * 60, "to": [end] * 60}
    roles = inferred(column_table("t.csv", {"text": texts, **terms, "polarity": [0, 1] * 30}))
    assert chosen(roles) == f"text: text; label: polarity; target: term{span}"


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["a;b", "a", "b"], ";"),
        (["a, b", "a", "c, b"], ","),
        (["物流、价格", "物流", "价格"], "、"),
        (["3 12", "3", "12"], " "),
        (["Food, drinks", "Travel", "Home, garden"], None),
        (["Yes, definitely", "Yes, probably", "No, probably", "No, definitely"], None),
        (["Yes, often", "Yes, once", "Yes", "No, often", "No, once", "Unsure"], None),
        (["a, b", "a, c", "b, c"], ","),
        (["a/b", "a", "b"], None),
        (["very good", "good", "very bad", "bad"], None),
        (["4,5", "4", "5"], None),
    ],
)
def test_a_separator_is_told_from_a_mark_inside_a_class(labels, separator):
    source = column_table("t.csv", {"text": table("text=long")["text"], "label": (labels * 20)[:60]})
    roles = inferred(source)
    assert roles.separator == separator
    assert any("--separator none" in notice for notice in roles.notices) == bool(separator)
    told = Roles(source, {}, separator_given=True)
    told.infer()
    assert not told.notices


def test_targets_that_never_share_a_row_are_not_taken_for_one():
    columns = {"text": table("text=long")["text"], "a": [0, 1, "", ""] * 15, "b": ["", "", 0, 1] * 15}
    assert inferred(column_table("t.csv", columns)).keys["label"] == ["a", "b"]


def beside_a_body(name, pattern, share):
    """A column that follows the pattern in that share of the rows."""
    labels = ["card_arrival", "age_limit", "top_up"] * 20
    column = [
        f"{pattern.format(code=label, words=label.replace('_', ' ').title(), tag='XYZ'[n % 3] * 3)} {text}"
        if n < share * 60
        else text
        for n, (label, text) in enumerate(zip(labels, table("text=short")["text"], strict=True))
    ]
    return inferred(column_table("t.csv", {name: column, "body": table("text=long")["text"], "label": labels}))


@pytest.mark.parametrize(
    ("name", "pattern", "share", "used", "noticed"),
    [
        ("title", "{words} -", 1, False, True),
        ("subject", "[{tag}]", 1, False, True),
        ("notes", "filed under {code}", 0.8, False, True),
        ("notes", "filed under {words}", 0.6, False, True),
        ("subject", "{code}", 0.3, False, True),
        ("subject", "{words}", 0.7, True, True),
        ("subject", "{words}", 0.4, True, False),
        ("subject", "{tag}", 0.8, True, False),
    ],
)
def test_a_leak_is_told_from_an_informative_text(name, pattern, share, used, noticed):
    roles = beside_a_body(name, pattern, share)
    assert (name in roles.keys["text"], bool(roles.notices)) == (used, noticed)


def test_a_large_family_outweighs_another_candidate_with_a_notice():
    roles = inferred(table("text=long,genre=other," + ",".join(f"is {name}=bit" for name in "abcdefghij")))
    assert len(roles.keys["label"]) == 10
    assert '"genre" could also be the label' in roles.notices[0]


def test_a_group_is_the_label_where_nothing_else_could_be():
    assert chosen(inferred(table("text=long,group=pairs"))) == "text: text; label: group"
