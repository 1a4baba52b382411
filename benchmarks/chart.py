"""Draws a bar chart as SVG."""

_ROW, _LEFT, _LONGEST = 26, 170, 420


def bars(values: dict[str, float], title: str) -> str:
    height = _ROW * (len(values) + 1) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" '
        'font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LEFT}" y="20" fill="#555">{title}</text>',
    ]
    for row, label in enumerate(sorted(values, key=values.__getitem__, reverse=True), 1):
        y, length = _ROW * row + 6, _LONGEST * values[label] / max(values.values())
        colour = "#1f77b4" if label.startswith("feedline") else "#aaa"
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{length:.0f}" height="19" fill="{colour}"/>',
            f'<text x="{_LEFT + length + 6:.0f}" y="{y + 14}">{values[label]:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
