"""Bar charts as SVG."""

WIDTH, ROW, LABEL_END, LONGEST_BAR = 640, 28, 200, 370


def draw(panels: dict[str, dict[str, float]]) -> str:
    """Each panel has a title and its own scale. Bars whose labels start with "kpack" stand out."""
    shapes, top = [], 0
    for title, bars in panels.items():
        shapes.append(f'<text x="12" y="{top + 26}" font-weight="bold">{title}</text>')
        top += ROW + 12
        for label, value in bars.items():
            width = round(LONGEST_BAR * value / max(bars.values()))
            colour = "#1a7f37" if label.startswith("kpack") else "#8c959f"
            shapes += [
                f'<text x="{LABEL_END}" y="{top + 16}" text-anchor="end">{label}</text>',
                f'<rect x="{LABEL_END + 10}" y="{top}" width="{width}" height="22" fill="{colour}"/>',
                f'<text x="{LABEL_END + 16 + width}" y="{top + 16}">{value:.3g}</text>',
            ]
            top += ROW
    size = f'width="{WIDTH}" height="{top + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
