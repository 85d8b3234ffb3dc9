"""What people call their columns. Each pattern matches a whole name, as `_words` writes it."""

import re

from atc.data.table import normal

_TEXTS = (
    "(full |raw )?texts?|文本",
    "(.* )?(text|body|content)|sentence|utterance|review|document|message|tweet|sms|内容|正文|句子|评论|评论内容",
    "comment|description|question|query|prompt|premise|claim|abstract|post|phrase|line|描述|问题|摘要",
    "(review |email |ticket )?(title|subject|headline|summary)|标题",
)
_PATTERNS = {
    "text": "|".join(_TEXTS),
    "heading": "(.* )?(title|subject|headline)|标题",
    "question": "question|query|prompt|instruction|context|问题",
    "answer": "(.* )?(answer|response|reply)|回答|答案|回复",
    "second": "hypothesis|evidence|passage",
    "afterwards": "(.* )?(resolution|reasons?|rationale|explanation|justification|outcome)( .*)?"
    "|(agent|annotator|reviewer|internal|closing) (notes?|comments?)|selected text|处理结果|处理意见",
    "label": "(gold |class |true )?labels?|targets?|class(es)?|y|标签|标注",
    "likely label": "(label|class|category|intent) (name|text|id|index|idx)s?|cat|stars"
    "|(.* )?(labels?|categor(y|ies)|sentiment|polarity|intents?|topics?|tags?|emotions?|rating)"
    "|.*(类别|分类|类型|情感|情绪|意图)|评分|星级",
    "id": r"(.* )?(id|ids|idx|index|uuid|guid|key|no|url|link|hash|file|file ?name|path)|unnamed.*|#|row"
    "|.*(编号|序号|单号)|.*[^a-z]id",
    "dialogue": "(dialog|dialogue|conversation|conv|chat)( ?id)?|(对话|会话)(id|编号)?",
    "thread": "session|thread|scene|call",
    "speaker": "speaker( ?id| name)?|role|who|说话人|角色",
    "order": "(utterance|turn) ?(id|idx|index|number|no)|turn|order|轮次",
    "group": "group( ?id)?|分组",
    "fold": "(k ?|cv )?fold( ?id)?",
    "split": "split|set|subset|partition",
    "time": "(.* )?(date|time|datetime|timestamp|year|month|day|at)|date .*|created|updated|.*(日期|时间)",
    "record": "(.* )?(source|channel|lang|language|country|region|user|user ?name|author|annotator)"
    "|(.* )?(count|votes|likes|length|confidence|age)|来源|用户",
    "target": "(aspect |target )?term|aspect( category)?|target|entity|评价对象",
    "start": "start|from|begin",
    "end": "end|to",
}


def _words(column: str) -> str:
    """`reviewText` and `review.text` are `review text`."""
    return normal(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", column))


def is_named(column: str, *roles: str) -> bool:
    """Whether the name suggests one of the roles, or with none given, any role."""
    return any(re.fullmatch(_PATTERNS[role], _words(column)) for role in roles or _PATTERNS)


def text_rank(column: str) -> int:
    """Lower for a name that more surely means the main text."""
    return next((rank for rank, names in enumerate(_TEXTS) if re.fullmatch(names, _words(column))), len(_TEXTS))


def stem(column: str) -> str:
    """A name without what tells the two texts of a pair apart."""
    return " ".join(re.sub(r"[\d#]|\b(a|b|left|right|first|second)\b", "", _words(column)).split())
