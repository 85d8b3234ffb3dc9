from atc.cli.options import ModelName, OutputFile, RunPath


def probabilities(run: RunPath, model: ModelName = "stack", output: OutputFile = None) -> None:
    """Export out-of-fold and test probabilities, by row id."""
    from atc.cli.output import check_output, write_output
    from atc.report.runs import Run
    from atc.run.exchange import export_probabilities

    finished = Run(run)
    check_output(output, finished.folder)
    write_output(export_probabilities(finished.results, finished.model(model)), output)
