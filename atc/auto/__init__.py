"""From a bare table to a recipe: its columns, and the models worth trying."""
