"""`tdtui check`: verify the updates in a trace or rule, and diagnose why an agent fails."""

import argparse
import shutil
import textwrap

from tdtui.cli.options import add_setting_arguments, collect_settings, expand_wildcards, print_json
from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path, shorten_paths
from tdtui.formatting import format_count, sanitize_text
from tdtui.settings import SETTINGS, WORLD_OVERRIDE_KEYS
lazy from tdtui.checker import batch
lazy from tdtui.checker.batch import FileResult
lazy from tdtui.checker.diagnose import parse_declared_settings

# In order of precedence, for when several files are checked.
EXIT_STATUS_BY_VERDICT = {"error": 2, "wrong": 1, "undecided": 3, "ok": 0}
_UNDECLARABLE_KEYS = ("policy", "kappa", "theta", "epsilon-min", *WORLD_OVERRIDE_KEYS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a trace written by tdtui.record(env, Q, path), or a rule such as mine.py",
    )
    parser.add_argument("--json", action="store_true", help="print the verdict as JSON")
    parser.add_argument("--csv", metavar="FILE", help="write a row for each file, for marking")
    add_setting_arguments(
        parser, [key for key in SETTINGS if key not in _UNDECLARABLE_KEYS], allow_multiple=False
    )
    parser.epilog = (
        "Settings state what you meant; those left out are inferred from the trace. "
        "The exit status is 0 for ok, 1 for wrong, 2 for bad input and 3 for undecided."
    )


def main(args: argparse.Namespace) -> int:
    """Check each of `args.files`, print the verdicts, and return the worst one's exit status."""
    values_by_key = collect_settings(args)
    declared_settings = parse_declared_settings(
        {key: values for key, values in values_by_key.items() if key in SETTINGS}
    )
    rule_parameters = {
        name: values[-1]
        for name, values in values_by_key.items()
        if name not in SETTINGS and values
    }
    if args.csv:
        batch.validate_csv_overwrite(expand_user_path(args.csv))
    files = expand_wildcards(args.files)
    names = shorten_paths(files)
    results, width = [], max(map(len, names))
    for file, name in zip(files, names, strict=True):
        result = batch.check_file(file, declared_settings, rule_parameters).replace_name(name)
        results.append(result)
        if len(files) > 1 and not args.json:
            print(sanitize_text(f"{name:{width}}  {result.label:9}  {result.summary}"), flush=True)
    if args.csv:
        batch.write_csv(results, expand_user_path(args.csv))

    kinds = [result.kind for result in results]
    if len(results) == 1:
        _print_full_verdict(results[0], args.json)
    elif args.json:
        print_json({"results": [result.to_data() for result in results]})
    else:
        totals = (
            f"{kinds.count(kind):,} {kind}"
            for kind in reversed(EXIT_STATUS_BY_VERDICT)
            if kind in kinds
        )
        file_count = format_count(len(results), "file")
        fault_count = sum(bool(r.verdict and r.verdict.environment_faults) for r in results)
        faults = f"; {fault_count:,} with a fault in the environment" if fault_count else ""
        print(f"\n{file_count}: {', '.join(totals)}{faults}. Check one alone to see why.")
    return next(status for kind, status in EXIT_STATUS_BY_VERDICT.items() if kind in kinds)


def _print_full_verdict(result: FileResult, as_json: bool) -> None:
    """Print the verdict of `result`. Raise InputError if its file could not be checked."""
    if not result.verdict:
        raise InputError(result.error)
    if as_json:
        print_json(result.to_data())
        return
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    headline, *lines = result.verdict.format_lines(shutil.get_terminal_size().columns)
    print(headline)  # not wrapped, so that the first line of the output has all its assumptions
    for line in lines:
        print(line if line.startswith(" ") else wrapper.fill(line))
