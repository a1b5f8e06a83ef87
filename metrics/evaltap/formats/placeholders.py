"""What loggers put in the place of text that they have masked or cut short."""

import re

_MASKED = "the logger masked the text: switch off its masking"
_CUT = "the logger truncated the text: raise its limit on length"
_LONGEST = 100

_OF_LOGGERS = {
    "redacted-by-litellm": "LiteLLM hid the content: switch off `turn_off_message_logging`",
    "__REDACTED__": "OpenInference hid the content: unset the OPENINFERENCE_HIDE_* variables",
    "<fully masked due to failed mask function>": "Langfuse masked the text: mend its `mask`",
    "<truncated due to size exceeding limit>": "Langfuse truncated the text: log less in one event",
}
_IN_BRACKETS = re.compile(
    r"(?i)[\[<_*]+ ?(content |message |text )?(redacted|masked|filtered|scrubbed|hidden|omitted)"
    r"( (due to|by|for) [^\]>]*)? ?[\]>_*]+|REDACTED|\*{3,}"
)
_CUT_BY_LOGGERS = {
    "truncated by litellm": "LiteLLM truncated the text for its logger: read it from another",
    "litellm_truncated": "LiteLLM truncated the text: raise MAX_STRING_LENGTH_PROMPT_IN_DB",
}
_CUT_AT_THE_END = re.compile(r"(?i)[\[(<]\.{0,3} ?truncated( [^\])>]{0,40})?[\])>]\.{0,3}$")


def omission_in(text: str, *, is_a_tools: bool = False) -> str | None:
    """A tool may mask or shorten its own result, and then the model saw just that."""
    if len(text) <= _LONGEST:
        if cause := _OF_LOGGERS.get(text):
            return cause
        if not is_a_tools and _IN_BRACKETS.fullmatch(text):
            return _MASKED
    for mark, cause in _CUT_BY_LOGGERS.items():
        if mark in text and "..." in text:
            return cause
    return _CUT if not is_a_tools and _CUT_AT_THE_END.search(text[-_LONGEST:]) else None
