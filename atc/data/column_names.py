"""What people call their columns. Each pattern matches a whole name, as `table.normal` writes it."""

import re

from atc.data.table import normal

_TEXTS = (
    "(full |raw )?texts?|文本",
    "body|content|sentence|utterance|review|review text|document|message|tweet|sms|内容|正文|句子|评论|评论内容",
    "comment|comment text|description|question|query|abstract|post|phrase|line|描述|问题|摘要",
    "title|subject|headline|summary|标题",
)
_PATTERNS = {
    "text": "|".join(_TEXTS),
    "label": "(gold |class )?labels?|targets?|class(es)?|y|标签|标注",
    "likely label": "(label|class) (name|text)s?|categor(y|ies)|cat|sentiment|polarity|intents?|topics?|tags?|emotions?"
    "|rating|stars|类别|分类|类型|情感|情绪|意图",
    "id": r"(.* )?(id|ids|idx|index|uuid|guid|key|no\.?|url|hash|file|filename|path)|unnamed.*|#|row"
    "|.*(编号|序号|单号)|.*[^a-z]id",
    "dialogue": "(dialog|dialogue|conversation|conv|chat)( ?id)?|(对话|会话)(id|编号)?",
    "speaker": "speaker( ?id| name)?|role|who|说话人|角色",
    "order": "(utterance|turn) ?(id|idx|index|number|no)|turn|order|轮次",
    "group": "group( ?id)?|分组",
    "fold": "(k|cv )?fold( ?id)?",
    "split": "split|set|subset|partition",
    "record": "(.* )?(date|time|timestamp|year|month|day|at|source|channel|lang|language|country|region|user|author)"
    "|日期|时间|来源|用户",
    "target": "(aspect |target )?term|aspect|target|entity|评价对象",
    "start": "start|from|begin",
    "end": "end|to",
    "second": "hypothesis|answer|response|reply|passage",
}


def is_named(column: str, *roles: str) -> bool:
    """Whether the name suggests one of the roles, or with none given, any role."""
    return any(re.fullmatch(_PATTERNS[role], normal(column)) for role in roles or _PATTERNS)


def text_rank(column: str) -> int:
    """Lower for a name that more surely means the main text."""
    return next((rank for rank, names in enumerate(_TEXTS) if re.fullmatch(names, normal(column))), len(_TEXTS))
