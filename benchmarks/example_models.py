"""The demo's small models, for the benchmarks that need any model and no real data."""

from fastseg.demo.examples import TRAINING_SEEDS


def example_model(context, example):
    """Its file. It is trained once."""
    path = context.scratch / f"example-{example.name}.h5"
    if not path.exists():
        example.train(example.cases(TRAINING_SEEDS)).save(path)
    return path
