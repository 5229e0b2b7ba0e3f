"""What the English around a claim says about it."""

from __future__ import annotations

import re


def _each(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _any(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words.replace(' ', '|')})\b".replace("_", " "))


# These are English even beside an operator, unless the model has such a name.
COMMON = _each(
    "am an and answer are as at be by case do e.g. equals for from get gets give gives giving go has have he "
    "hence i.e. ie if iff in into is it let me my no not now of ok on or s.t. since so than that the then "
    "therefore this thus to up us w.r.t. was we when where with wrt yields"
)
ALSO_FUNCTIONS = _each("maximum minimum ones round sign solve step stop zeros")
# Before one of these, a lone `a` is a name and no article.
JOINING = _each("and are as at for from hence if in is or since so then to when where which with")

STATIONARY = _any(
    r"zero vanish\w* stationary critical turning optim\w+ minim\w+ maxim\w+ extrem\w+ smallest largest mle "
    r"estimat\w+ to_0 first.order"
)
POSING = _any(
    r"set setting sets equating equate solve solving needs? wants? requires? must put putting conditions? "
    r"constraints? subject_to satisf\w+ equations? curve circle suppose"
)
SUPPOSING = _any("at when if iff for where let take taking try with given substitute substituting plugging")
LEADING_ON = _any("at when where if iff gives giving yields")
ASSUMING = _any(r"assum\w+ suppose let given throughout")
DEFINING = re.compile(r"\b(?:let|define|consider)(?: (?:the|a) \w+)?$")
CONCLUDING = _any(r"so hence thus therefore implies gives giving yields get solutions? answer or")
CHOOSING = _any(
    r"positive negative reject\w* discard\w* ignor\w+ extraneous impossible cannot valid allowed only"
)
OPERATING = _any("plus minus times over divided multiplied squared cubed")
ANSWERING = re.compile(r"\b(?:answer|result|derivative|gradient|integral|solution)(?: is| equals)?$")
