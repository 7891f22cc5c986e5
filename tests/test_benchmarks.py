"""The benchmarks reach into the package, so each runs once on a tiny table. Nothing here is timed."""

import sys

from bench import cpu, sampling

TINY = ["--trees", "2", "--repeats", "1", "--scale", "0.0001"]


def test_the_cpu_benchmark_finds_every_stage(monkeypatch, tmp_path):
    report = tmp_path / "cpu.md"
    arguments = [
        "tall",
        "--libraries",
        "gpugbdt",
        "lightgbm",
        "--stages",
        "--no-memory",
        "--output",
        str(report),
    ]
    monkeypatch.setattr(sys, "argv", ["cpu", *arguments, *TINY])
    cpu.main()
    for words in ("| tall | LightGBM |", "check input", "choose edges", "find_splits", "collect trees"):
        assert words in report.read_text(encoding="utf-8")


def test_the_sampling_benchmark_gives_a_row_for_a_table(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sampling", "--tables", "classes", "--libraries", "xgboost", *TINY])
    sampling.main()
    assert "| classes | XGBoost |" in capsys.readouterr().out
