"""The autotuner, whose entry point is `tuner.tune_model`. Kernels define search spaces with `Recorder.choose`."""
