"""Image preprocessing and postprocessing for models, in one dispatch each."""
