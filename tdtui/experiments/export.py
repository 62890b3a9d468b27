"""Export of a report as JSON data and as a tidy CSV file."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from tdtui.errors import InputError
from tdtui.experiments.batch import DIVERGED_CODE, RUN_PARTS
from tdtui.experiments.measures import MEASURES, Measure, list_measures
from tdtui.experiments.plots import Plot
from tdtui.experiments.report import Report
from tdtui.experiments.result import Curve, Estimate, Result
from tdtui.filesystem import read_file_prefix, write_atomically
from tdtui.formatting import escape_csv_formula, to_ascii, transliterate_symbols
from tdtui.settings import NO_OVERRIDE, WORLD_OVERRIDE_KEYS, Settings, list_setting_keys
from tdtui.worlds.tabular import TabularMDP
from tdtui.worlds.transitions import FloatArray

type Row = tuple[object, ...]

_OPTIONAL_KEYS = ("kappa", "theta", "epsilon-min", *WORLD_OVERRIDE_KEYS)
_ROWS_PER_BLOCK = 10_000
_MAX_FIGURE_CURVE_LENGTH = 10_000  # episodes; longer runs export only their summaries
_CSV_HEADER_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?"  # tdtui 0.2 wrote no byte-order mark
    rb"(world,algo,[^\r\n]*,runs,diverged,(episode|step),mean_return,[a-z_,]*_high"
    rb"|world,algo,[^\r\n]*,diverged,episodes,steps,[a-z_,]*,greedy_steps"
    rb"|figure,plot,series,x_name,x,y_name,y,low,high)\r?\n"
)


def serialize_report(report: Report) -> dict[str, Any]:
    """Return the data that --json prints for `report`."""
    figure = report.figure
    data: dict[str, Any] = {"world": report.world.base_name, "actions": list(report.world.actions)}
    if isinstance(report.world, TabularMDP):
        data["states"] = list(report.world.states)
    data["results"] = [
        _serialize_result(result, name, bool(figure))
        for name, results in report.trials.items()
        for result in results
    ]
    if report.warning:
        data["warning"] = report.warning
    if not figure:
        return data
    metadata = {"figure": figure.name, "title": figure.title, "source": figure.source}
    return metadata | data | {"plots": [_serialize_plot(plot) for plot in report.plots]}


def _serialize_result(result: Result, trial: str, is_figure: bool) -> dict[str, Any]:
    """Return the JSON data of `result`. `trial` names its part of a figure, or is empty.

    If `is_figure`, very long per-episode curves are omitted.
    """
    data: dict[str, Any] = {"trial": trial} if trial else {}
    data |= {
        "label": result.label,
        "settings": _serialize_settings(result.settings),
        "runs": result.runs,
        "episodes": result.episodes,
        "steps": result.steps,
        "diverged": result.diverged,
    }
    if result.settings.leader:
        data["same_steps"] = True
    if result.step_axis is not None:
        data["step_axis"] = result.step_axis.tolist()
    summary: dict[str, Any] = {"window": result.window_sizes[0]}
    if "falls" in list_measures(result.world):
        summary["falls"] = _serialize_estimate(result.falls)
    data["summary"] = summary
    for measure in _list_recorded_measures(result):
        for part in RUN_PARTS:
            summary[f"{part}_{measure.key}"] = _serialize_estimate(
                result.estimate(measure.name, part)
            )
        if not is_figure or result.budget.point_count <= _MAX_FIGURE_CURVE_LENGTH:
            data[f"mean_{measure.key}"] = _to_nullable_lists(result.curve(measure.name).mean)
    if (greedy_steps := result.greedy_steps) is not None:
        data["greedy_steps"] = greedy_steps
        data["greedy_ends"] = [
            list(end) if isinstance(end, tuple) else end for end in result.greedy_ends or ()
        ]
    if result.q is None:
        return data | {"v": result.v.tolist()}
    return data | {"q": _to_nullable_lists(result.q)}


def _to_nullable_lists(values: FloatArray) -> Any:
    """Return `values` as nested lists, with None for NaN."""
    is_nan = np.isnan(values)
    return (np.where(is_nan, np.array(None), values) if is_nan.any() else values).tolist()


def _serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` by key. A user rule is named by its title, without its version digest.

    A world override is listed only if it is set.
    """
    algorithm = settings.algorithm
    data = settings.to_data() | {"algo": algorithm.unversioned_name}
    return {
        key: value
        for key, value in data.items()
        if key in settings.world_overrides or key not in WORLD_OVERRIDE_KEYS
    }


def _list_recorded_measures(result: Result) -> list[Measure]:
    return [measure for measure in MEASURES.values() if result.has_measure(measure.name)]


def _serialize_estimate(estimate: Estimate | None) -> dict[str, float | None] | None:
    return {"mean": estimate.mean, "margin": estimate.margin} if estimate else None


def _serialize_plot(plot: Plot) -> dict[str, Any]:
    lines = [
        {"label": line.label, "x": _serialize_x_values(plot, line.x)}
        | dict(zip(("y", "low", "high"), map(list, _get_curve_columns(line.y)), strict=True))
        for line in plot.lines
    ]
    data = {"title": plot.title, "x_label": plot.x_label, "y_label": plot.y_label, "lines": lines}
    return data | {"levels": [{"label": label, "y": y} for label, y in plot.reference_levels]}


def _serialize_x_values(plot: Plot, x: FloatArray) -> list[float | str]:
    """Return the setting values at the axis positions `x`, valid as strict JSON."""
    values = [
        float(plot.point_labels[position]) if plot.point_labels else position
        for position in x.tolist()
    ]
    return [
        "inf" if value == math.inf else int(value) if value.is_integer() else value
        for value in values
    ]


def _get_curve_columns(curve: Curve) -> list[Iterable[float | None]]:
    """Return the mean, low and high columns of `curve`, with None for missing values."""
    return [
        repeat(None, len(curve.mean))
        if column is None
        else (None if math.isnan(value) else value for value in column.data)
        for column in (curve.mean, curve.low, curve.high)
    ]


def iter_csv_rows(report: Report, per_seed: bool = False) -> Iterator[Row]:
    """Yield the header, then a row for each point of each curve, or for each run if `per_seed`."""
    if per_seed:
        return _iter_seed_rows(report)
    return (
        _iter_figure_rows(report, report.figure.name) if report.figure else _iter_curve_rows(report)
    )


def _iter_figure_rows(report: Report, figure_name: str) -> Iterator[Row]:
    yield "figure", "plot", "series", "x_name", "x", "y_name", "y", "low", "high"
    for plot in report.plots:
        for line in plot.lines:
            # In ASCII, so that a script can select a series by a name that is easy to type.
            labels = figure_name, plot.title, line.label, plot.x_label, plot.y_label
            *names, y_name = (to_ascii(transliterate_symbols(label)) for label in labels)
            for x, *y in zip(
                _serialize_x_values(plot, line.x), *_get_curve_columns(line.y), strict=True
            ):
                yield *names, x, y_name, *y


def _iter_curve_rows(report: Report) -> Iterator[Row]:
    results, variant_cells = report.results, _list_variant_cells(report)
    measures, budget = _list_recorded_measures(results[0]), results[0].budget
    measure_columns = [name for measure in measures for name in _format_column_names(measure.key)]
    yield *variant_cells[0], "runs", "diverged", budget.unit, *measure_columns
    for result, cell_by_column in zip(results, variant_cells, strict=True):
        cells = *cell_by_column.values(), result.runs, result.diverged
        if not len(result.finite_runs):  # one row, so that the variant does not vanish
            yield *cells, *[None] * (1 + len(measure_columns))
            continue
        columns = [
            column
            for measure in measures
            for column in _get_curve_columns(result.curve(measure.name))
        ]
        for values in zip(budget.axis.data, *columns, strict=True):
            yield *cells, *values


def _iter_seed_rows(report: Report) -> Iterator[Row]:
    """Yield the header, then each run's seed, counts and scores. A diverged run has no scores."""
    if report.figure:
        raise InputError("a figure has no table of seeds. Run its experiment with tdtui.run.")
    results, variant_cells = report.results, _list_variant_cells(report)
    fields = ["episodes", "steps", *(["falls"] if "falls" in list_measures(report.world) else [])]
    fields += [
        f"{part}_{measure.key}"
        for measure in _list_recorded_measures(results[0])
        for part in RUN_PARTS
    ]
    yield *variant_cells[0], "diverged", *fields, "greedy_steps"
    for result, cell_by_column in zip(results, variant_cells, strict=True):
        path_lengths = result.greedy_steps or repeat(None, result.runs)
        for record, path_length in zip(result.each, path_lengths, strict=True):
            has_diverged = bool(record["end"] == DIVERGED_CODE)
            numbers = (record[field].item() for field in fields)
            scores = (None if has_diverged or math.isnan(number) else number for number in numbers)
            cells = cell_by_column | {"seed": int(record["seed"])}
            yield *cells.values(), has_diverged, *scores, path_length


def _list_variant_cells(report: Report) -> list[dict[str, object]]:
    """Return the cells that identify each variant of `report`, by column name."""
    results = report.results
    keys = _list_column_keys([result.settings for result in results])
    same_steps = any(result.settings.leader for result in results)
    return [
        {
            "world": escape_csv_formula(report.world.base_name),
            **{key.replace("-", "_"): _format_setting_cell(result.settings, key) for key in keys},
            **({"label": escape_csv_formula(result.label)} if report.has_custom_labels else {}),
            "same_steps": same_steps,
        }
        for result in results
    ]


def _list_column_keys(variants: Sequence[Settings]) -> list[str]:
    """Return the settings that have a CSV column. An optional one has it only if it is set."""
    defaults = Settings()
    return [
        key
        for key in list_setting_keys(variants)
        if key not in _OPTIONAL_KEYS or any(variant[key] != defaults[key] for variant in variants)
    ]


def _format_column_names(key: str) -> tuple[str, str, str]:
    return f"mean_{key}", f"{key}_low", f"{key}_high"


def _format_setting_cell(settings: Settings, key: str) -> object:
    """Return the CSV cell for the setting `key`, or None if `settings` does not use it."""
    if key not in settings.used_keys:
        return None
    value = _serialize_settings(settings).get(key, NO_OVERRIDE)
    # A policy's first line is its name, which a user chose.
    return escape_csv_formula(value.partition("\n")[0]) if isinstance(value, str) else value


def validate_csv_overwrite(path: Path) -> None:
    """Raise InputError if `path` has content other than a results table from tdtui."""
    prefix = read_file_prefix(path, 4096)
    if prefix and not _CSV_HEADER_PATTERN.match(prefix):
        raise InputError(
            f"{path} already exists, and is not a table of results from tdtui. "
            "Choose another name, or delete it first."
        )


def write_csv(report: Report, path: Path, per_seed: bool = False) -> None:
    """Write `report` to `path` atomically. Only an earlier results table is overwritten."""

    def iter_blocks() -> Iterator[bytes]:
        yield codecs.BOM_UTF8  # without it, Excel garbles names that are not ASCII
        remaining = iter_csv_rows(report, per_seed)
        while block := list(islice(remaining, _ROWS_PER_BLOCK)):
            text = io.StringIO()
            csv.writer(text).writerows(block)
            yield text.getvalue().encode()

    validate_csv_overwrite(path)
    write_atomically(path, iter_blocks())
