from atc.cli.options import ModelName, Output, RunPath, check_output, write_output


def probabilities(run: RunPath, model: ModelName = "stack", output: Output = None) -> None:
    """Export out-of-fold and test probabilities, with fold numbers, by row id."""
    from atc.report.runs import Run
    from atc.run.exchange import export_probabilities

    check_output(output)
    finished = Run(run)
    write_output(export_probabilities(finished.results, finished.model(model)), output)
