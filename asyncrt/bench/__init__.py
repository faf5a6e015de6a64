"""The latency harness: settings, load, samples, figures and reports, in that order."""
