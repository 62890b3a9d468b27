"""Check many files independently, and export the results as CSV."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tdtui.checker.declared_settings import DeclaredSettings
from tdtui.checker.diagnose import diagnose_trace
from tdtui.checker.parsing.trace import read_trace
from tdtui.checker.reporting.checked_settings import describe_settings
from tdtui.checker.reporting.verdict import Verdict
from tdtui.checker.rule_files import check_rule_file
from tdtui.errors import InputError
from tdtui.filesystem import expand_user_path, read_file_prefix, write_atomically
from tdtui.formatting import escape_csv_formula
from tdtui.learning.user_rules.loading import is_rule_file_spec

_COLUMNS = ("file", "verdict", "step", "cause", "also", "findings", "formula", "explanation")


@dataclass(frozen=True)
class FileResult:
    file: str
    verdict: Verdict | None = None
    error: str = ""  # why there is no verdict

    @property
    def kind(self) -> str:
        """The verdict's kind ('ok', 'wrong' or 'undecided'), or 'error' if there is no verdict."""
        return self.verdict.kind if self.verdict else "error"

    @property
    def label(self) -> str:
        return self.verdict.label if self.verdict else "error"

    @property
    def summary(self) -> str:
        """One line with the error, defects, undecided reason or settings, and any findings."""
        verdict = self.verdict
        if not verdict:
            return self.error.partition("\n")[0]
        if verdict.defects:
            causes = " and ".join(defect.cause for defect in verdict.defects)
            parts = [f"{causes}, at step {verdict.step:,}"]
        elif verdict.undecided_reason:
            parts = [verdict.undecided_reason.partition(". ")[0]]
        else:
            parts = [describe_settings(verdict.settings)] if verdict.settings else []
        if verdict.assumptions:
            parts.append(f"assumes {verdict.assumptions}")
        faults = verdict.environment_faults
        if faults:
            parts.insert(0, f"check the environment ({', '.join(faults)})")
        parts += [finding.name for finding in verdict.findings if finding.name not in faults]
        return "; ".join(parts)

    def replace_name(self, name: str) -> FileResult:
        """Return a copy in which `name` replaces the file's path, in the error message too."""
        error = self.error
        for directory in (expand_user_path(self.file).parent, Path(self.file).parent):
            if directory.is_absolute() and directory.name:
                error = error.replace(f"{directory}{os.sep}", name.removesuffix(Path(name).name))
        return replace(self, file=name, error=error)

    def to_data(self) -> dict[str, Any]:
        if not self.verdict:
            return {"file": self.file, "verdict": "error", "explanation": self.error}
        return {"file": self.file, **self.verdict.to_data()}


def check_file(
    file: str, declared_settings: DeclaredSettings, rule_parameters: Mapping[str, str]
) -> FileResult:
    """Check the trace or rule file `file`. An InputError is returned in the result, not raised.

    `rule_parameters` holds values for the parameters that a rule file defines.
    """
    try:
        if is_rule_file_spec(file):
            return FileResult(file, check_rule_file(file, declared_settings, rule_parameters))
        return FileResult(file, diagnose_trace(read_trace(file), declared_settings).verdict)
    except InputError as error:
        return FileResult(file, error=str(error))


def validate_csv_overwrite(path: Path) -> None:
    """Raise InputError if `path` holds anything but a CSV file that `write_csv` wrote.

    Otherwise a mistyped name could overwrite a student's file or a spreadsheet.
    """
    header = ",".join(_COLUMNS).encode("utf-8-sig") + b"\r\n"
    if read_file_prefix(path, len(header)) not in (b"", header):
        raise InputError(
            f"{path} already exists, and is not a table as check wrote it. "
            "Choose another name, or delete it first."
        )


def write_csv(results: Sequence[FileResult], path: Path) -> None:
    """Write one row for each of `results` to `path`."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for data in map(FileResult.to_data, results):
        if assumptions := data.get("assumptions"):
            data["explanation"] = f"Assumes {assumptions}. {data['explanation'] or ''}".rstrip()
        cells = (data.get(column) or "" for column in _COLUMNS)
        writer.writerow(
            escape_csv_formula(" ".join(cell) if isinstance(cell, list) else str(cell))
            for cell in cells
        )
    # Without the byte-order mark, Excel would garble α and any name that is not ASCII.
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))
