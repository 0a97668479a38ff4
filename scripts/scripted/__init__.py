"""Real DSH with a scripted model, for the demo, the tests and the benchmarks. No API key is needed."""
