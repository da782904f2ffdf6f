"""The share of copies that are dropped, against their similarity, as SVG."""

from dataclasses import dataclass

from near_texts import Score

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 60, 700, 70, 370
LOWEST, STEPS = 0.3, 35


@dataclass
class Curve:
    name: str
    score: Score
    colour: str
    is_dashed: bool = False


def x(similarity: float) -> float:
    return LEFT + (similarity - LOWEST) / (1 - LOWEST) * (RIGHT - LEFT)


def y(share: float) -> float:
    return BOTTOM - share * (BOTTOM - TOP)


def points(score: Score) -> str:
    """One for each step of similarity, at the mean of its copies."""
    steps: dict[int, list[tuple[float, bool]]] = {}
    for copy in score.copies:
        if copy[0] >= LOWEST:
            step = min(STEPS - 1, int((copy[0] - LOWEST) / (1 - LOWEST) * STEPS))
            steps.setdefault(step, []).append(copy)
    means = (
        [sum(column) / len(copies) for column in zip(*copies, strict=True)]
        for _, copies in sorted(steps.items())
    )
    return " ".join(f"{x(alike):.0f},{y(share):.1f}" for alike, share in means)


def label(left: float, baseline: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{left:.0f}" y="{baseline:.0f}" text-anchor="{anchor}">{text}</text>'


def svg(curves: list[Curve]) -> str:
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="22" font-size="15" font-weight="bold">'
        "Edited copies that dedup --match near drops</text>",
        label((LEFT + RIGHT) / 2, HEIGHT - 10, "Exact Jaccard similarity of the word 5-grams"),
    ]
    for tenth in range(3, 11):
        lines.append(f'<path d="M{x(tenth / 10):.0f} {TOP}V{BOTTOM}" stroke="#e2e2e2"/>')
        lines.append(label(x(tenth / 10), BOTTOM + 18, f"{tenth / 10:g}"))
    for quarter in range(5):
        lines.append(f'<path d="M{LEFT} {y(quarter / 4):.0f}H{RIGHT}" stroke="#e2e2e2"/>')
        lines.append(label(LEFT - 8, y(quarter / 4) + 4, f"{25 * quarter}%", "end"))
    left = LEFT
    for curve in curves:
        stroke = f'fill="none" stroke="{curve.colour}" stroke-width="2"'
        stroke += ' stroke-dasharray="5 4"' if curve.is_dashed else ""
        lines.append(f'<polyline points="{points(curve.score)}" {stroke}/>')
        lines.append(f'<path d="M{left} 46h22" {stroke}/>')
        lines.append(label(left + 27, 50, curve.name, "start"))
        left += 45 + 6 * len(curve.name)
    return "\n".join([*lines, "</svg>", ""])
