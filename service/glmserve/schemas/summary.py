"""A fit as a table for a person to read."""

import textwrap

from glmserve.schemas.fit import FitReply

Rows = list[list[str]]


def summary(reply: FitReply) -> str:
    blocks = [each if isinstance(each, str) else "\n".join(_aligned(each)) for each in sections(reply)]
    return "\n\n".join(blocks) + "\n"


def sections(reply: FitReply) -> list[str | Rows]:
    """Paragraphs, and tables whose first row is the header."""
    model, inference, penalty = reply.model, reply.inference, reply.regularisation
    dropped = f" ({reply.n_dropped:,} dropped)" if reply.n_dropped else ""
    lines = [
        _visible(model.formula),
        f"{model.family} family, {model.link} link: {reply.status}",
        f"{reply.n_observations:,} observations{dropped}",
    ]
    if model.event is not None:
        lines.append(f"event: {_visible(str(model.event))}")
    if penalty is not None:
        lines.append(f"{penalty.kind}: {_figures(strength=penalty.strength, objective=penalty.objective)}")
    tail = 50 * (1 - inference.level)
    header = ["", "estimate", "std error", "statistic", "p value", f"{tail:.4g}%", f"{100 - tail:.6g}%", ""]
    rows = [
        [
            _visible(row.name),
            *(_figure(value) for value in (row.estimate, row.std_error)),
            _figure(row.statistic, 4),
            _figure(row.p_value, 3),
            *(_figure(value) for value in (row.lower, row.upper)),
            "" if row.state == "estimated" else row.state,
        ]
        for row in reply.coefficients
    ]
    blocks: list[str | Rows] = ["\n".join(lines), [header, *rows]]
    lines = []
    if (inference.covariance, inference.intervals) != ("model", "wald"):
        lines.append(f"{inference.covariance} covariance, {inference.intervals} intervals")
    lines += filter(
        None,
        [
            _figures(sigma=reply.sigma, dispersion=reply.dispersion, theta=reply.theta, power=reply.power),
            _figures(**{"log-likelihood": reply.log_likelihood}, AIC=reply.aic, BIC=reply.bic),
            _figures(
                deviance=reply.deviance,
                **{"null deviance": reply.null_deviance, "share explained": reply.deviance_explained},
                **{"residual df": reply.df_residual},
            ),
        ],
    )
    blocks.append("\n".join(lines))
    ratio = "odds ratio" if model.link == "logit" else "ratio"
    for title, effects in ((ratio, reply.ratios), ("per std dev", reply.standardised)):
        if effects:
            rows = [
                [_visible(row.name), *map(_figure, (row.estimate, row.lower, row.upper)), ""]
                for row in effects
            ]
            blocks.append([["", title, *header[-3:]], *rows])
    if reply.anova:
        tests = [
            [_visible(test.term), str(test.df), _figure(test.statistic), _figure(test.p_value, 3), ""]
            for test in reply.anova
        ]
        blocks.append([["type II tests", "df", "statistic", "p value", ""], *tests])
    for note in reply.warnings:
        blocks.append(textwrap.fill(f"warning ({note.code}): {_visible(note.message)}", 100))
    return blocks


def _figure(value: float | None, digits: int = 6) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def _figures(**values: float | None) -> str:
    return ", ".join(f"{name} {_figure(value)}" for name, value in values.items() if value is not None)


def _aligned(rows: Rows) -> list[str]:
    """The first and last columns to the left, the numbers between them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), last]).rstrip()
        for first, *numbers, last in rows
    ]


def _visible(text: str) -> str:
    """Control characters in users' text are spelled out, so that they cannot drive a terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
