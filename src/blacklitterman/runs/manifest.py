"""``run.json``: the inputs and results of a run, for an audit or a later comparison."""

import datetime
import json
import platform
from collections.abc import Mapping
from importlib import metadata

from blacklitterman.analysis.explanation import explain
from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.config.spec import Spec
from blacklitterman.io.checksums import compute_checksums, compute_manifest_checksum
from blacklitterman.io.paths import format_relative_path
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.runs.loading import FORMAT_VERSION, hash_file
from blacklitterman.runs.risk_serialization import serialize_risk
from blacklitterman.runs.serialization import (
    Record,
    collect_run_notes,
    encode_json,
    serialize_results,
    serialize_settings,
)
from blacklitterman.trading.trades import Trades

_LIBRARIES = ("blacklitterman", "numpy", "scipy", "pandas", "daqp", "clarabel", "plotly")


def serialize_decision(
    spec: Spec, portfolio: Portfolio, trades: Trades | None, risk: RiskAnalysis | None = None
) -> Record:
    """Return the keys of ``run.json`` that describe one portfolio."""
    return {
        "resolved": serialize_settings(portfolio),
        "results": serialize_results(explain(portfolio), trades) | serialize_risk(risk),
        "notes": collect_run_notes(portfolio, trades, spec.notes()),
    }


def build_manifest(spec: Spec, record: Record, outputs: Mapping[str, bytes]) -> bytes:
    """Return ``run.json`` with the keys of `record`. `outputs` are its sibling files, by name."""
    settings = spec.settings.to_keywords() | {
        "views": [entry.settings.to_keywords() for entry in spec._core.view_entries]
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "spec": settings,
        "inputs": {
            format_relative_path(file, spec._core.path.parent): hash_file(file)
            for file in spec.files
        },
        "outputs": compute_checksums(outputs),
        **record,
    }
    manifest["checksum"] = compute_manifest_checksum(json.loads(encode_json(manifest)))
    return (encode_json(manifest, indent=1) + "\n").encode()
