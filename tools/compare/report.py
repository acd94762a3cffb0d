"""Turns outcomes into ratios, as JSON data, and that into a table and a plot."""

import re
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .entrants import BFLOAT16, OURS, is_peer
from .race import Outcomes
from .runner import Outcome

Json = dict[str, Any]

MOST_SPEEDUP = 4  # that a row counts for in a mean: more shows only that no good peer ran

# What the peers' messages say before the cause.
PREAMBLE = re.compile(
    r"(Exception from|Check '.*?' failed at|Load model from) \S+ |\[ONNX.*? : \d+ : "
)

# Each table's title, the figure that it gives for every engine, and its further columns.
TABLES = [
    (
        "Microseconds per call",
        "median_us",
        {
            "speedup": "speedup",
            "over_one_thread": "/ 1 thread",
            "bfloat16_speedup": "bfloat16's speedup",
            "bfloat16_error": "its error",
            "fastest_peer": "fastest peer",
        },
    ),
    ("Milliseconds to load and give the first result", "load_ms", {"load_ratio": "/ quickest"}),
    (
        "MiB added by import, load and run",
        "memory_mb",
        {
            "memory_ratio": "/ leanest",
            "peak_mb": "command's peak",
            "file_mb": "file",
            "peak_over_file": "peak / file",
        },
    ),
]


def time_ratio(outcome: Outcome, other: Outcome) -> float:
    """Round by round, since a shared machine changes its speed from one to the next."""
    if len(outcome.rounds_us) != len(other.rounds_us):
        return outcome.median_us / other.median_us
    return statistics.median(a / b for a, b in zip(outcome.rounds_us, other.rounds_us, strict=True))


def judge_entrant(forms: dict[str, Outcome]) -> Json:
    """Its time, its load and its memory are each those of the correct form that does best."""
    judged: Json = {"forms": {form: asdict(outcome) for form, outcome in forms.items()}}
    right = {form: outcome for form, outcome in forms.items() if outcome.status == "ok"}
    if not right:
        wrong = any(outcome.status == "wrong" for outcome in forms.values())
        return judged | {"status": "wrong" if wrong else "cannot"}
    fastest = min(right, key=lambda form: right[form].median_us)
    return judged | {
        "status": "ok",
        "form": fastest,
        "median_us": right[fastest].median_us,
        "error": right[fastest].error,
        "load_ms": min(outcome.load_ms for outcome in right.values()),
        "memory_mb": min(outcome.memory_mb or 0 for outcome in right.values()),
    }


def judge_heat(heat: dict[str, dict[str, Outcome]]) -> Json:
    """`speedup` is over the fastest correct peer, `load_ratio` to the quickest to load, and
    `memory_ratio` to the leanest."""
    engines = {name: judge_entrant(forms) for name, forms in heat.items()}
    judged: Json = {"engines": engines}
    right = {name: heat[name][each["form"]] for name, each in engines.items() if "form" in each}
    if not (ours := right.get(OURS)):
        return judged
    if BFLOAT16 in right:
        judged["bfloat16_speedup"] = time_ratio(ours, right[BFLOAT16])
        judged["bfloat16_error"] = right[BFLOAT16].error
    if peers := list(filter(is_peer, right)):
        speedup, fastest = min((time_ratio(right[name], ours), name) for name in peers)
        judged |= {"fastest_peer": f"{fastest} ({engines[fastest]['form']})", "speedup": speedup}
        for ratio, key in ("load_ratio", "load_ms"), ("memory_ratio", "memory_mb"):
            if least := min(engines[name][key] for name in peers):
                judged[ratio] = engines[OURS][key] / least
    return judged


def judge_row(name: str, group: str, outcomes: Outcomes) -> Json:
    """`over_one_thread` is Treadle's time over its own at one thread."""
    heats = {threads: judge_heat(heat) for threads, heat in outcomes.items()}
    ours = {n: heat[OURS]["original"] for n, heat in outcomes.items() if OURS in heat}
    for threads, outcome in ours.items():
        if threads > 1 and 1 in ours and outcome.status == ours[1].status == "ok":
            heats[threads]["over_one_thread"] = time_ratio(outcome, ours[1])
    return {"name": name, "group": group, "threads": {str(n): heat for n, heat in heats.items()}}


def summarize(rows: list[Json], threads: str) -> Json:
    def figures(key: str) -> dict[str, float]:
        heats = {row["name"]: row["threads"][threads] for row in rows}
        return {name: heat[key] for name, heat in heats.items() if key in heat}

    counted = [min(speedup, MOST_SPEEDUP) for speedup in figures("speedup").values()]
    summary: Json = {"rows": len(rows), "rows_compared": len(counted)}
    if counted:
        summary["geometric_mean"] = statistics.geometric_mean(counted)
    for key in "speedup", "load_ratio", "memory_ratio", "over_one_thread":
        if pairs := [(value, name) for name, value in figures(key).items()]:
            worst = min(pairs) if key == "speedup" else max(pairs)
            summary[f"worst_{key}"] = dict(zip(("value", "row"), worst, strict=True))
    return summary


def summaries(rows: list[Json]) -> Json:
    groups = {
        row["group"]: [each for each in rows if each["group"] == row["group"]] for row in rows
    }
    return {
        group: {threads: summarize(members, threads) for threads in members[0]["threads"]}
        for group, members in groups.items()
    }


def cell(heat: Json, key: str) -> str:
    formats = {"fastest_peer": "", "bfloat16_error": ".1e", "peak_mb": ".1f", "file_mb": ".3g"}
    return format(heat[key], formats.get(key, ".2f")) if key in heat else "-"


def figure(outcome: Json, key: str) -> str:
    if outcome["status"] != "ok":
        return str(outcome["status"])
    return format(outcome[key], ",.0f" if outcome[key] >= 100 else "#.3g")


def columns(title: str, lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return f"{title}\n" + "".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) + "\n"
        for first, *rest in lines
    )


def engine_table(title: str, rows: list[Json], threads: str, key: str, more: Json) -> str:
    """A column of `key` for each engine, then those of `more` that any row has."""
    heats = [row["threads"][threads] for row in rows]
    more = {key: head for key, head in more.items() if any(key in heat for heat in heats)}
    lines = [["row", *rows[0]["threads"][threads]["engines"], *more.values()]]
    for row in rows:
        heat = row["threads"][threads]
        figures = [figure(outcome, key) for outcome in heat["engines"].values()]
        lines.append([row["name"], *figures, *(cell(heat, key) for key in more)])
    return columns(f"{title}, threads: {threads}", lines)


def summary_text(group: str, threads: str, summary: Json) -> str:
    lines = [f"{group}, threads: {threads}"]
    if "geometric_mean" in summary:
        count = (
            f"{summary['rows_compared']} of {summary['rows']} rows, each as {MOST_SPEEDUP} at most"
        )
        lines.append(f"  speedup, geometric mean   {summary['geometric_mean']:.2f}  {count}")
    for key, label in (
        ("worst_speedup", "speedup, worst"),
        ("worst_load_ratio", "load / quickest, worst"),
        ("worst_memory_ratio", "memory / leanest, worst"),
        ("worst_over_one_thread", "time / 1 thread, worst"),
    ):
        if key in summary:
            lines.append(f"  {label:26}{summary[key]['value']:.2f}  {summary[key]['row']}")
    return "\n".join(lines) + "\n" if lines[1:] else ""


def table(report: Json) -> str:
    rows = report["rows"]
    counts = list(rows[0]["threads"])
    parts = ["".join(f"{key}: {value}\n" for key, value in report["setting"].items())]
    for title, key, more in TABLES:
        parts += [engine_table(title, rows, n, key, more) for n in counts]
    reasons = {
        f"{row['name']}, {name} ({form}): {outcome['status']}": PREAMBLE.sub("", outcome["detail"])
        for row in rows
        for heat in row["threads"].values()
        for name, engine in heat["engines"].items()
        for form, outcome in engine["forms"].items()
        if outcome["status"] != "ok"
    }
    parts.append("".join(f"{who}: {why[:160]}\n" for who, why in reasons.items()))
    for group, by_threads in report["summary"].items():
        parts += [summary_text(group, n, summary) for n, summary in by_threads.items()]
    return "\n".join(filter(None, parts))


def plot(report: Json, path: Path) -> None:
    """One bar per row and thread count, from 1 to its speedup."""
    from matplotlib.figure import Figure

    rows = report["rows"]
    counts = list(rows[0]["threads"])
    drawing = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = drawing.subplots()
    height = 0.8 / len(counts)
    for index, n in enumerate(counts):
        places = [place - 0.4 + (index + 0.5) * height for place in range(len(rows))]
        lengths = [row["threads"][n].get("speedup", 1) - 1 for row in rows]
        axes.barh(places, lengths, height, left=1, label=f"threads: {n}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"times as fast as the fastest correct peer\n{report['setting']['cpu']}")
    axes.legend()
    drawing.savefig(path)
