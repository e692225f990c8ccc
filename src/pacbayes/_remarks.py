"""Notes, assumptions and signs: sentences for people, with stable codes for programs."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from pacbayes._errors import InputError


class Remark(str):
    """A sentence, whose ``code`` names its kind. Releases may reword it, and keep the code."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        remark = super().__new__(cls, text)
        remark.code = code
        return remark

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.code, str(self)


class Sign(Remark):
    """Something in the data that says that a claim would be false. It stops the claim.

    The text names the cause and the remedy. A user who knows better passes the code to ``assume``,
    and the claim then ends with "assuming that" and the ``assumption``. The text is stored with
    such a result, so it quotes no id and no other cell that could name a person. ``remedy`` holds
    the flags that mend the command, if any do, as in ``("--groups", "patient")``. A sign without an
    assumption cannot be overruled.
    """

    assumption: str
    remedy: tuple[str, ...]

    def __new__(
        cls, code: str, text: str, assumption: str = "", remedy: Iterable[str] = ()
    ) -> Self:
        sign = super().__new__(cls, code, text)
        sign.assumption, sign.remedy = assumption, tuple(remedy)
        return sign


class SignError(InputError):
    """The refusal of data that show ``signs``. It reports them all at once."""

    def __init__(self, signs: tuple[Sign, ...]) -> None:
        super().__init__(signs)
        self.signs = signs

    def __str__(self) -> str:
        return "\n".join(
            f"{sign} If you know that {sign.assumption}, pass --assume {sign.code} "
            f"(assume={sign.code!r} in Python), and the claim will say so."
            if sign.assumption
            else str(sign)
            for sign in self.signs
        )


def overruled(signs: Iterable[Sign], assume: Collection[str]) -> tuple[Sign, ...]:
    """Refuse the signs whose codes are not in ``assume``, and return the rest as the warnings."""
    found, codes = tuple(dict.fromkeys(signs)), [assume] if isinstance(assume, str) else assume
    if standing := tuple(sign for sign in found if sign.code not in codes or not sign.assumption):
        raise SignError(standing)
    return found
