"""The list model, which answers "what next?" with a Keras network on one item embedding."""
