"""Running a recipe: jobs, workers, tuning, the time budget and the run folder."""
