"""From files to a task: tables, texts, heads and folds."""
