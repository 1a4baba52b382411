"""Draws loss and accuracy by epoch, as an SVG picture."""

from collections.abc import Mapping, Sequence
from typing import Any

_WIDTH, _HEIGHT, _MARGIN, _TICKS = 420, 300, 50, 4
_LINES = (("", "training", "#1f77b4"), ("val_", "validation", "#d95f02"))


def _text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _panel(history: Sequence[Mapping[str, Any]], name: str, style: str, left: int) -> list[str]:
    values = [float(epoch[prefix + name]) for epoch in history for prefix, _, _ in _LINES]
    low, span = min(values), max(values) - min(values) or 1.0
    start, end, bottom = left + _MARGIN, left + _WIDTH - 20, _HEIGHT - _MARGIN

    def x(at: int) -> float:
        return start + (end - start) * at / max(len(history) - 1, 1)

    def y(value: float) -> float:
        return bottom - (bottom - _MARGIN) * (value - low) / span

    parts = [_text(start, 28, name, "start"), _text((start + end) / 2, _HEIGHT - 12, "epoch")]
    for tick in (low + span * step / _TICKS for step in range(_TICKS + 1)):
        parts.append(f'<path d="M{start} {y(tick):.1f}H{end}" stroke="#ddd"/>')
        parts.append(_text(start - 6, y(tick) + 4, format(tick, style), "end"))
    parts += [_text(x(at), bottom + 18, at + 1) for at in range(0, len(history), len(history) // 11 + 1)]
    for place, (prefix, title, colour) in enumerate(_LINES):
        points = [(x(at), y(epoch[prefix + name])) for at, epoch in enumerate(history)]
        path = " ".join(f"{across:.1f},{down:.1f}" for across, down in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [
            f'<circle cx="{across:.1f}" cy="{down:.1f}" r="2.5" fill="{colour}"/>' for across, down in points
        ]
        parts.append(_text(end - 75 + 75 * place, 28, title, "end", colour))
    return parts


def draw(history: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * _WIDTH}" height="{_HEIGHT}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *_panel(history, "loss", ".3g", 0),
            *_panel(history, "accuracy", ".1%", _WIDTH),
            "</svg>\n",
        ]
    )
