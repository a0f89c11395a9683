"""Models at work in other systems.

`scoring.Scorer` scores one batch, and knows nothing of engines. Each engine has a module with two functions:

- `with_scores(scorer, frame)` adds the scores to each batch inside the engine's own batch hook, so that they
  are never paired with their rows afterwards;
- `over_batches(function, frame, columns)` gives the results of a function on each batch, for `check_input`.

`frames.engine_of` finds the module for a frame. `export` writes a model in other languages.
"""
