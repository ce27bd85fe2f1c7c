"""Mathematics, written at once as plain text, LaTeX and MathML."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from math import isnan

from deviance.errors import printable
from deviance.present.text import number

_GREEK = dict(
    zip(
        "αβζδηθμπρστφχΦ",
        ["alpha", "beta", "zeta", "delta", "eta", "theta", "mu", "pi", "rho", "sigma", "tau", "phi", "chi", "Phi"],
        strict=True,
    )
)
_OPERATORS = {
    "−": "-",
    "·": r"\cdot ",
    "×": r"\times ",
    "~": r"\sim ",
    "≤": r"\le ",
    "…": r"\dots ",
    "√": r"\surd ",
    "∞": r"\infty ",
} | {c: "\\" + c for c in "#$%&_{}"}
_SPACED = "=~≤<>+−"
_LATEX_TEXT = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_SUBSCRIPTS = str.maketrans("0123456789jk", "₀₁₂₃₄₅₆₇₈₉ⱼₖ")
_POWERS = {"²": "2", "³": "3", "⁻¹": "−1"}
_TOKEN = re.compile(r"( ?[A-Za-z][A-Za-z_]+ ?|[0-9.]+|\S)(²|³|⁻¹|\^-?[0-9.]+|\^[a-z])?")


@dataclass(frozen=True)
class Math:
    text: str = ""
    latex: str = ""
    mathml: str = ""

    def __add__(self, other: Math | str) -> Math:
        other = written(other) if isinstance(other, str) else other
        return Math(self.text + other.text, self.latex + other.latex, self.mathml + other.mathml)

    def sub(self, index: Math | int | str) -> Math:
        if isinstance(index, Math):
            text = f"{self.text}[{index.text}]"
        else:
            text, index = self.text + str(index).translate(_SUBSCRIPTS), written(str(index))
        return Math(text, f"{self.latex}_{{{index.latex}}}", f"<msub>{self.mathml}<mrow>{index.mathml}</mrow></msub>")


def name(text: str) -> Math:
    """A user's words, which stay text whatever they contain."""
    text = printable(text)
    latex = "".join(_LATEX_TEXT.get(c, c) for c in text)
    return Math(text, rf"\text{{{latex}}}", f"<mtext>{escape(text).replace(' ', '&#160;')}</mtext>")


def value(x: float) -> Math:
    if isnan(x):
        return name("undefined")
    text = number(x).replace("+inf", "inf").replace("inf", "∞")
    digits, _, exponent = text.partition("e")
    shown = written(digits.replace("-", "−") + (f" × 10^{int(exponent)}" if exponent else ""))
    return Math(text.replace("-", "−"), shown.latex, shown.mathml)


def written(text: str) -> Math:
    """Notation as the families and links spell it, such as `log(μ / (1 − μ))`."""
    latex, mathml = [], []
    for found in _TOKEN.finditer(text):
        piece = _token(found[1], is_spaced=text[: found.start()].endswith(" "))
        if power := found[2]:
            raised = written(_POWERS.get(power) or power[1:].replace("-", "−"))
            piece = Math(
                "", f"{piece.latex}^{{{raised.latex}}}", f"<msup>{piece.mathml}<mrow>{raised.mathml}</mrow></msup>"
            )
        latex.append(piece.latex)
        mathml.append(piece.mathml)
    return Math(text, "".join(latex), "".join(mathml))


def _token(token: str, is_spaced: bool) -> Math:
    if token[0] in "0123456789.":
        return Math(token, token, f"<mn>{token}</mn>")
    if len(token) > 1:
        return name(token)
    if token.isalpha():
        return Math(token, f"\\{_GREEK[token]} " if token in _GREEK else token, f"<mi>{token}</mi>")
    gap = "0.25em" if is_spaced and token in _SPACED else "0.1em" if token in "·×" else "0"
    spacing = f'lspace="{gap}" rspace="{"0.25em" if token == "," else gap}"'
    return Math(token, _OPERATORS.get(token, token), f'<mo stretchy="false" {spacing}>{escape(token)}</mo>')


def joined(separator: str, pieces: Iterable[Math]) -> Math:
    total = Math()
    for piece in pieces:
        total = total + separator + piece if total.text else piece
    return total


def substituted(text: str, symbol: str, replacement: Math) -> Math:
    first, *rest = map(written, text.split(symbol))
    return sum((replacement + piece for piece in rest), first)
